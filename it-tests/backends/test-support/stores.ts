import { afterEach } from '@jest/globals'
import type { BackendDescriptor, StateStore } from '../../../core/spi/backend.ts'
import { openStore } from '../../../state/backends/open.ts'
import { ALL_GROUPS, type Row } from '../../../state/conformance/store-fixture.ts'
import { createUniqueName } from '../../support/index.ts'

const cleanups: (() => Promise<unknown>)[] = []

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup()
})

/** Stops a server when the test ends. */
export function stopAfterTest<Server extends { stop(): Promise<void> }>(server: Server): Server {
  cleanups.push(() => server.stop())
  return server
}

/** Opens a store that is closed when the test ends. */
export async function open(backend: BackendDescriptor, namespace = createUniqueName(), groups = ALL_GROUPS) {
  const warnings: string[] = []
  const ignore = () => {}
  const log = { debug: ignore, info: ignore, error: ignore, warn: (_: object, text: string) => warnings.push(text) }
  const abortController = new AbortController()
  const store = (await openStore(backend, { namespace, groups, log, signal: abortController.signal })) as StateStore
  cleanups.push(() => store.close())
  return { store, warnings, abortController }
}

export function createRows(count: number, value: () => string): Row[] {
  return Array.from({ length: count }, (_, index) => [`field-${index}`, value()])
}
