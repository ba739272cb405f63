import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import { fileURLToPath } from 'node:url'
import { inspect } from 'node:util'
import type { BackendDescriptor } from '../core/spi/backend.ts'
import { MillraceError } from '../core/util/errors.ts'
import type { StorageContext, StorageDescriptor } from '../core/spi/storage.ts'
import { heapBackend } from '../state/backends/heap.ts'
import type { StorageLocation } from '../state/checkpoint-store/files/location.ts'
import { directoryStorage } from '../state/storage/directory.ts'
import { memoryStorage } from '../state/storage/memory.ts'
import { openStorage } from '../state/storage/open.ts'
import { importDefault, isJobFile, toJobUrl } from './loading/load-job.ts'
import type { Resources } from './resources.ts'

export const DEFAULT_CHECKPOINTS = '.millrace/checkpoints'
const MODULE_PREFIX = 'module:'

export async function resolveBackend(state: string | BackendDescriptor): Promise<BackendDescriptor> {
  if (typeof state !== 'string') return checkKind(state, 'backend', 'state')
  if (state === 'heap') return heapBackend()
  if (state.startsWith(MODULE_PREFIX)) return loadDescriptor<BackendDescriptor>(state, 'backend', 'state')
  if (state.startsWith('rocksdb:')) {
    return (await import('../state/backends/rocksdb/index.ts')).rocksdbBackend({
      directory: expandHomeDirectory(state.slice('rocksdb:'.length)),
    })
  }
  if (/^rediss?[+:-]/.test(state))
    return (await import('../state/backends/redis/index.ts')).redisBackend({ url: state })
  // The rest of it may be a password.
  const prefix = /^[\w+-]*/.exec(state)![0]
  throw new MillraceError(
    'INVALID_OPTION',
    `state must be heap, rocksdb:DIR, redis://HOST:PORT or module:FILE, not '${prefix}${prefix === state ? '' : '…'}'`,
  )
}

/** Resolves `location` to a storage descriptor. `name` is the option's name, for error messages. */
export async function resolveStorage(location: string | StorageDescriptor, name: string): Promise<StorageDescriptor> {
  if (typeof location !== 'string') return checkKind(location, 'storage', name)
  if (location === 'memory') return memoryStorage()
  // A savepoint is never in Kafka, so there the word is the name of a directory.
  if (location === 'kafka' && name === 'checkpoints')
    return (await import('../connectors/kafka/storage/descriptor.ts')).kafkaStorage()
  if (location.startsWith(MODULE_PREFIX)) return loadDescriptor<StorageDescriptor>(location, 'storage', name)
  if (location.startsWith('s3://')) return (await import('../state/storage/s3/index.ts')).s3Storage({ url: location })
  const scheme = /^([\w+-]+):\/\//.exec(location)?.[1]
  if (scheme === undefined) return directoryStorage(expandHomeDirectory(location))
  const choices = `a directory, ${name === 'checkpoints' ? 'kafka, ' : ''}s3://BUCKET/PREFIX, module:FILE or memory`
  throw new MillraceError('INVALID_OPTION', `${name} must be ${choices}, not a ${scheme}:// address`)
}

export async function openLocation(
  location: string | StorageDescriptor,
  name: string,
  resources: Resources,
  context?: Omit<StorageContext, 'signal'>,
): Promise<StorageLocation> {
  const descriptor = await resolveStorage(location, name)
  const storage = resources.add(await openStorage(descriptor, { ...context, signal: resources.signal }))
  return { storage, location: descriptor.description }
}

/** Returns the default export of the file in `location`, which is `module:PATH`, if it is a descriptor of `kind`. */
async function loadDescriptor<Descriptor extends BackendDescriptor | StorageDescriptor>(
  location: string,
  kind: Descriptor['kind'],
  name: string,
): Promise<Descriptor> {
  const url = toJobUrl(expandHomeDirectory(location.slice(MODULE_PREFIX.length).trim()))
  const path = fileURLToPath(url)
  if (!isJobFile(path))
    throw new MillraceError('INVALID_OPTION', `${name} takes a .ts or .js file after '${MODULE_PREFIX}', not ${path}`)
  if (!existsSync(path)) throw new MillraceError('NOT_FOUND', `${name} names the module ${path}, which does not exist`)
  const descriptor = (await importDefault(url)) as Partial<Descriptor> | undefined
  if (descriptor?.kind === kind && typeof descriptor.module === 'string' && typeof descriptor.description === 'string')
    return descriptor as Descriptor
  // The export is not shown, since it may hold credentials.
  const example = kind === 'storage' ? 's3Storage({ url })' : 'redisBackend({ url })'
  throw new MillraceError(
    'INVALID_OPTION',
    `${name} names the module ${path}, whose default export is not a ${kind} descriptor. It needs a line such as: ` +
      `export default ${example}`,
  )
}

/** A shell leaves the `~` in `rocksdb:~/state` and `--checkpoints=~/saved` as it is. */
function expandHomeDirectory(path: string): string {
  return path.replace(/^~(?=$|[\\/])/, homedir)
}

function checkKind<Descriptor extends { kind: string }>(
  descriptor: Descriptor,
  kind: Descriptor['kind'],
  name: string,
): Descriptor {
  if (descriptor?.kind === kind) return descriptor
  throw new MillraceError(
    'INVALID_OPTION',
    `${name} must be a string or a ${kind}, not ${inspect(descriptor, { depth: -1 })}`,
  )
}
