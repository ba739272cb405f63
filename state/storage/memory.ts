import type { CheckpointStorage, StorageDescriptor } from '../../core/spi/storage.ts'

const filesByDescriptor = new WeakMap<object, Map<string, Buffer>>()

/**
 * Returns a checkpoint storage in this thread's memory, for tests. Its files last as long as the returned descriptor.
 *
 * @example
 * const options: RunOptions = { checkpoints: memoryStorage() }
 */
export function memoryStorage(): StorageDescriptor<object> {
  return { kind: 'storage', description: 'memory', module: import.meta.url, options: {} }
}

export function isMemoryStorage({ module }: StorageDescriptor): boolean {
  return module === import.meta.url
}

export function openStorage(options: object): CheckpointStorage {
  const files = filesByDescriptor.get(options) ?? new Map<string, Buffer>()
  filesByDescriptor.set(options, files)
  return {
    async create(name, bytes) {
      if (files.has(name)) return false
      files.set(name, Buffer.from(bytes))
      return true
    },
    async read(name, range) {
      const file = files.get(name)
      return file && Buffer.from(range ? file.subarray(range.offset, range.offset + range.length) : file)
    },
    async list(directory) {
      const prefix = directory === '' ? '' : `${directory}/`
      return [...files.keys()].filter((name) => name.startsWith(prefix) && !name.includes('/', prefix.length))
    },
    async delete(name) {
      files.delete(name)
    },
    async close() {},
  }
}
