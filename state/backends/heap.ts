import type { BackendDescriptor } from '../../core/spi/backend.ts'

/**
 * Returns the default state backend, which keeps keyed state in the memory of the process. A restart restores it from
 * the last checkpoint.
 *
 * @example
 * const options: RunOptions = { state: heapBackend() }
 */
export function heapBackend(): BackendDescriptor {
  return { kind: 'backend', description: 'heap', module: import.meta.url, options: {} }
}

/** Returns undefined: the heap backend is the state cache without an underlying store. */
export function openStore(): Promise<undefined> {
  return Promise.resolve(undefined)
}
