import type { BackendDescriptor, StateStore, StoreContext } from '../../core/spi/backend.ts'
import { MillraceError } from '../../core/util/errors.ts'

interface BackendModule {
  openStore?: (options: unknown, context: StoreContext) => Promise<StateStore | undefined>
}

/** Opens the store of one subtask. Returns undefined for the heap backend. */
export async function openStore(descriptor: BackendDescriptor, context: StoreContext): Promise<StateStore | undefined> {
  const backend = (await import(descriptor.module)) as BackendModule
  if (typeof backend.openStore === 'function') return backend.openStore(descriptor.options, context)
  throw new MillraceError(
    'INVALID_OPTION',
    `The module of the backend '${descriptor.description}' must export openStore(options, context): ${descriptor.module}`,
  )
}
