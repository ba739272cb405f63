import { tmpdir } from 'node:os'
import { getCapabilities } from '../../core/util/capabilities.ts'
import { releaseBuffers } from '../../core/util/release-buffers.ts'
import { openStore } from '../../state/backends/open.ts'
import { listKeyGroups } from '../../state/key-groups.ts'
import { MIN_ENCODED_ENTRIES } from '../../state/keyed/encoding-threshold.ts'
import { KeyedBackend } from '../../state/keyed/keyed-backend.ts'
import type { KeyedState } from '../../state/keyed/keyed-state.ts'
import { OperatorStates } from '../../state/operator/operator-states.ts'
import { StoreReplica } from '../../state/backends/replica/store-replica.ts'
import type { SubtaskSnapshot } from '../../state/snapshot.ts'
import type { GroupRows, StateStore } from '../../core/spi/backend.ts'
import type { Logger } from '../../core/spi/logger.ts'
import type { PlanNode } from '../plan/execution-plan.ts'
import type { Clock } from '../time/clock.ts'
import type { SubtaskAssignment, CoordinatorApi, Deployment } from './protocol.ts'

const MAX_CONCURRENT_GROUP_READS = 4

export interface StateSetup {
  readonly deployment: Deployment
  readonly assignment: SubtaskAssignment
  readonly coordinator: CoordinatorApi
  readonly clock: Clock
  readonly log: Logger
  readonly signal: AbortSignal
}

/** All the state of one subtask, from restore through snapshots to the store. */
export class SubtaskState {
  readonly keyed: KeyedBackend
  private readonly operatorStates: OperatorStates[] = []
  private replica: StoreReplica | undefined
  private uncommitted: readonly GroupRows[] = []

  static async connect(setup: StateSetup): Promise<SubtaskState> {
    const { deployment, assignment, log, signal } = setup
    const { backend, namespace, parallelism } = deployment
    const groups = listKeyGroups(assignment.subtask, parallelism)
    return new SubtaskState(setup, groups, await openStore(backend, { namespace, groups, log, signal }))
  }

  private constructor(
    private readonly setup: StateSetup,
    private readonly groups: readonly number[],
    private readonly store: StateStore | undefined,
  ) {
    const { deployment, clock } = setup
    this.keyed = new KeyedBackend({
      groups,
      read: store && ((requests) => this.replica!.read(requests)),
      scanFields: (group) => this.replica!.scanFields(group),
      storeIsEmpty: !deployment.hasKeyedRows,
      cacheBytes: deployment.cacheBytes,
      now: () => clock.now(),
      onOffloadFailure: (code) =>
        setup.log.warn(
          { directory: tmpdir(), code },
          'Cannot write a temporary file, so large lists and maps are fetched whole after each eviction. Set TMPDIR ' +
            'to a writable directory',
        ),
    })
  }

  /** Call for every node before `restore`. */
  declare({
    name,
    descriptors,
    isKeyed: keyed,
    storesImmutableValues,
    savesBroadcastState: savesBroadcast,
  }: PlanNode): [OperatorStates, KeyedState | undefined] {
    const { deployment, assignment } = this.setup
    const parts = assignment.parts.filter((part) => part.operatorId === name)
    const { subtask } = assignment
    const states = new OperatorStates({ operatorId: name, subtask, descriptors, parts, savesBroadcast })
    this.operatorStates.push(states)
    const schema = deployment.operators.find((operator) => operator.id === name)
    const minEncodedEntries = storesImmutableValues ? MIN_ENCODED_ENTRIES : undefined
    return [states, keyed ? this.keyed.open(schema!, descriptors, minEncodedEntries) : undefined]
  }

  async restore(): Promise<void> {
    const { store, groups } = this
    const { deployment, coordinator, log } = this.setup
    const { versions, versionPrefix } = deployment
    if (store) {
      const readGroup: CoordinatorApi['readGroup'] = (group, since) => coordinator.readGroup(group, since)
      this.replica = await StoreReplica.open({ store, groups, versions, versionPrefix, readGroup, log })
    } else if (deployment.hasKeyedRows) {
      const queue = groups.values()
      const load = async (): Promise<void> => {
        for (const group of queue) this.keyed.restore(group, (await coordinator.readGroup(group)).rows)
      }
      await Promise.all(Array.from({ length: MAX_CONCURRENT_GROUP_READS }, load))
    }
    await this.keyed.start()
  }

  snapshot(checkpointId: number): SubtaskSnapshot {
    this.uncommitted = this.keyed.snapshot(checkpointId)
    return { changes: this.uncommitted, parts: this.operatorStates.flatMap((states) => states.snapshot()) }
  }

  async apply(checkpointId: number): Promise<void> {
    await this.replica?.apply(checkpointId, this.uncommitted)
    if (!this.store || getCapabilities(this.store).retainsNoBuffers)
      releaseBuffers(this.uncommitted.map(({ rows }) => rows))
    this.uncommitted = []
    this.keyed.markApplied(checkpointId)
  }

  async close(): Promise<void> {
    this.keyed.close()
    await this.store?.close()
  }
}
