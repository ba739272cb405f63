import { randomInt } from 'node:crypto'
import { openStore } from '../../state/backends/open.ts'
import { KEY_GROUPS } from '../../state/key-groups.ts'
import type { BackendDescriptor } from '../../core/spi/backend.ts'
import type { SinkContext } from '../../core/spi/sink.ts'
import type { LogicalNode } from '../../core/graph/node.ts'
import { createAssignments } from './deployment.ts'
import { DryRun, openNoOpConnector, type DryRunSetup } from './dry-run.ts'
import { withConnectorOpen } from '../plan/execution-plan.ts'

/** Exclusive. A store may encode the index of a key group in two bytes. */
const MAX_UNUSED_KEY_GROUP = 0xffff

/** Opens and closes the backend and every operator, without affecting a running instance of the job. */
export async function runTrial(setup: DryRunSetup, backend: BackendDescriptor): Promise<void> {
  await checkBackend(setup, backend)
  await using dryRun = new DryRun(setup, { substitutions: [substituteConnector] })
  await dryRun.open(createAssignments(setup.layout, setup.state))
}

async function checkBackend({ layout, host, signal }: DryRunSetup, backend: BackendDescriptor): Promise<void> {
  // No key maps to this group, so no running instance has it open. It is random, since trials may run concurrently.
  const group = randomInt(KEY_GROUPS, MAX_UNUSED_KEY_GROUP)
  const groups = [group]
  const store = await openStore(backend, { namespace: layout.namespace, groups, log: host.log, signal })
  try {
    const rows = Buffer.alloc(0)
    await store?.write([{ group, rows, expectedStamp: undefined, stamp: 'trial', replace: true }])
    await store?.drop(groups)
  } finally {
    await store?.close()
  }
}

function substituteConnector(node: LogicalNode): LogicalNode {
  const { kind, connector } = node
  const maySinkStageOutput = kind === 'sink' && Object.keys(connector!.state ?? {}).length > 0
  if (!connector?.validate && !maySinkStageOutput) return node
  return withConnectorOpen(node, async (context: SinkContext) => {
    await connector!.validate?.(context)
    return openNoOpConnector()
  })
}
