import { createHash } from 'node:crypto'
import type { CheckpointStorage, StorageContext, StorageDescriptor } from '../../core/spi/storage.ts'
import { declareCapabilities, getCapabilities } from '../../core/util/capabilities.ts'
import { createRelayLogger } from '../../core/util/relay-logger.ts'

interface StorageModule {
  openStorage(options: unknown, context: StorageContext): CheckpointStorage | Promise<CheckpointStorage>
}

/** File systems allow 255 bytes in a name. */
const MAX_DIRECTORY_NAME_LENGTH = 160

/** By default `context` has no settings, logs nothing and never aborts. */
export async function openStorage(
  descriptor: StorageDescriptor,
  context?: Partial<StorageContext>,
): Promise<CheckpointStorage> {
  const module = (await import(descriptor.module)) as StorageModule
  const defaults = { settings: {}, log: createRelayLogger(() => {}), signal: new AbortController().signal }
  return module.openStorage(descriptor.options, { ...defaults, ...context })
}

/** Returns the subdirectory `directoryName`, which may be any string. Closing it closes `storage`. */
export function getChildStorage(storage: CheckpointStorage, directoryName: string): CheckpointStorage {
  const root = escapeName(directoryName)
  const getPath = (name: string): string => (name === '' ? root : `${root}/${name}`)
  const child: CheckpointStorage = {
    create: (name, bytes) => storage.create(getPath(name), bytes),
    read: (name, range) => storage.read(getPath(name), range),
    list: async (directory) => (await storage.list(getPath(directory))).map((name) => name.slice(root.length + 1)),
    delete: (name) => storage.delete(getPath(name)),
    close: () => storage.close(),
  }
  const { retainsNoBuffers, createFromParts } = getCapabilities(storage)
  return declareCapabilities(child, {
    retainsNoBuffers,
    createFromParts: createFromParts && ((name, parts) => createFromParts(getPath(name), parts)),
  })
}

/** Maps distinct strings to distinct names, none of which is special to a file system. */
export function escapeName(text: string): string {
  const escaped = text.replace(/^\.|\.$|[^\w.-]/gu, (character) =>
    Buffer.from(character).toString('hex').toUpperCase().replace(/../g, '%$&'),
  )
  if (escaped !== '' && escaped.length <= MAX_DIRECTORY_NAME_LENGTH) return escaped
  return `${escaped.slice(0, MAX_DIRECTORY_NAME_LENGTH)}%-${createHash('sha256').update(text).digest('hex').slice(0, 32)}`
}
