import { resolve } from 'node:path'
import type { BackendDescriptor, StateStore, StoreContext } from '../../../core/spi/backend.ts'
import { MillraceError } from '../../../core/util/errors.ts'
import { checkOptionNames } from '../../../core/util/options.ts'
import { importPeer } from '../../../core/util/peer-dependency.ts'

/** The options of `rocksdbBackend`. */
export interface RocksdbBackendOptions {
  /** A directory on a local disk, created if missing. Jobs may share it, and it may be deleted between runs. */
  directory: string
}

/**
 * Returns a state backend that keeps committed keyed state in RocksDB, so that state may exceed memory. Requires the
 * package `rocksdb-native`.
 *
 * @example
 * const options: RunOptions = { state: rocksdbBackend({ directory: './state' }) }
 */
export function rocksdbBackend(options: RocksdbBackendOptions): BackendDescriptor {
  if (typeof options === 'object' && options !== null) checkOptionNames(options, ['directory'], 'rocksdbBackend')
  if (typeof options?.directory !== 'string' || options.directory.trim() === '') {
    throw new MillraceError('INVALID_OPTION', "rocksdbBackend needs a directory, as in { directory: './state' }")
  }
  const directory = resolve(options.directory)
  const description = `rocksdb:${directory}`
  return { kind: 'backend', description, module: import.meta.url, options: { directory }, cacheMegabytes: 64 }
}

export async function openStore({ directory }: RocksdbBackendOptions, context: StoreContext): Promise<StateStore> {
  await importPeer(import('rocksdb-native'), 'rocksdb-native', 'The RocksDB backend')
  const { RocksdbStore } = await import('./store.ts')
  return RocksdbStore.open(directory, context)
}
