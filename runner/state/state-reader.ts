import type { BackendDescriptor, GroupRows, Rows, StateStore } from '../../core/spi/backend.ts'
import { hasCode, MillraceError } from '../../core/util/errors.ts'
import { checkOptionNames } from '../../core/util/options.ts'
import type { Key } from '../../core/spi/state.ts'
import { openStore } from '../../state/backends/open.ts'
import type { CheckpointView } from '../../state/checkpoint-store/committed.ts'
import { checkKey, listKeyGroups } from '../../state/key-groups.ts'
import { getOperatorKeyGroup } from '../../state/partition-groups.ts'
import { readKey, type KeyStates } from '../../state/keyed/read-state.ts'
import { parseGroupVersion } from '../../state/backends/replica/versions.ts'
import { withCommitted, type CommittedSource } from '../committed.ts'
import { resolveBackend } from '../locations.ts'
import { warningLogger } from '../monitor/text-logger.ts'
import { Resources } from '../resources.ts'
import { listEntries, listKeyedOperators, scanEntries, type KeyEntry } from './keyed-operators.ts'

/** The options of `openState`. */
export interface StateSource extends CommittedSource {
  /** As given to `run`. With Redis, `get` takes one round trip; otherwise it reads part of the newest checkpoint. */
  state?: string | BackendDescriptor
}

const MAX_STORE_ATTEMPTS = 3

export async function openState(source: StateSource = {}): Promise<StateReader> {
  checkOptionNames(source, ['job', 'checkpoints', 'checkpointId', 'state', 'params', 'brokers', 'kafka'], 'openState')
  const backend = await resolveBackend(source.state ?? 'heap')
  const view = await withCommitted(source, async (newest) => newest)
  const resources = new Resources()
  const isNewest = source.checkpointId === undefined && view.info.savepointId === undefined
  const context = {
    namespace: view.info.job,
    groups: listKeyGroups(0, 1),
    log: warningLogger,
    signal: resources.signal,
  }
  const store = backend.isShared && isNewest ? await openStore(backend, context) : undefined
  return new StateReader(source, view, store && resources.add(store), resources)
}

/**
 * Reads a job's committed keyed state without its state descriptors: a list state is an array, a map state is a Map,
 * and an aggregating state is its accumulator.
 */
export class StateReader {
  /** The lineages and owners seen in the store's key group versions. A new owner may have upgraded the job. */
  private readonly writers = new Set<string>()

  /** Use `openState`. */
  constructor(
    private readonly source: StateSource,
    /** Used only for its lineage and operator schemas. Its files may have been deleted. */
    private view: CheckpointView,
    private readonly store: StateStore | undefined,
    private readonly resources: Resources,
  ) {}

  /** The ids of the operators that have keyed state. */
  get steps(): string[] {
    return listKeyedOperators(this.view).map(({ id }) => id)
  }

  /** The key's states by name, or undefined if it has none. */
  async get(step: string, key: Key): Promise<KeyStates | undefined> {
    return (await this.find([key], step))[0]?.state
  }

  /** Returns the entries for `keys` in the operator `step`, or in every operator if `step` is undefined. */
  async find(keys: readonly Key[], step?: string): Promise<KeyEntry[]> {
    const checked = keys.map(checkKey)
    for (let attempt = 0; this.store && attempt < MAX_STORE_ATTEMPTS; attempt++) {
      try {
        return await this.findInStore(checked, step)
      } catch (error) {
        if (!hasCode(error, 'STALE_STATE')) throw error
      }
    }
    return withCommitted(this.source, (view) => findInCheckpoint(view, checked, step))
  }

  /** Visits every key of an operator in the newest checkpoint, in no particular order. */
  forEach(step: string, visit: (state: KeyStates, key: Key) => void | Promise<void>): Promise<void> {
    return scanEntries(this.source, step, async (entries) => {
      for (const { state, key } of entries) await visit(state, key)
      return true
    })
  }

  /** Closes the connection to the backend. */
  close(): Promise<void> {
    return this.resources[Symbol.asyncDispose]()
  }

  private async findInStore(keys: readonly Key[], operatorId: string | undefined): Promise<KeyEntry[]> {
    const { view } = this
    const lookups = listKeyedOperators(view, operatorId).flatMap((step) =>
      keys.map(async (key) => {
        const versions = new Set<string | undefined>()
        const state = await readKey(step, key, (requests) => this.readConsistent(requests, versions, view))
        return state ? [{ step: step.id, key, state }] : []
      }),
    )
    return (await Promise.all(lookups)).flat()
  }

  /** Throws `STALE_STATE` unless all reads of one key see one complete checkpoint of the job that `view` describes. */
  private async readConsistent(
    requests: readonly GroupRows[],
    versions: Set<string | undefined>,
    view: CheckpointView,
  ): Promise<Rows[]> {
    const replies = await this.store!.read(requests)
    const text = replies[0]!.stamp
    const stamp = parseGroupVersion(text)
    const writer = stamp && `${stamp.lineage}/${stamp.owner}`
    if (writer && !this.writers.has(writer)) {
      this.view = await withCommitted(this.source, async (newest) => newest)
      this.writers.add(writer)
    }
    // After an edit, the store is behind the checkpoint until the job's next start.
    const isCurrent = (stamp?.checkpointId ?? 0) >= view.versions.changedAt[requests[0]!.group]!
    const isConsistent = isCurrent && versions.add(text).size === 1 && !text?.includes('+')
    if (isConsistent && view === this.view && stamp?.lineage === view.info.lineage.id)
      return replies.map(({ rows }) => rows)
    throw new MillraceError('STALE_STATE', 'The store is being written to, or is not a copy of these checkpoints')
  }
}

async function findInCheckpoint(view: CheckpointView, keys: readonly Key[], operatorId?: string): Promise<KeyEntry[]> {
  const steps = listKeyedOperators(view, operatorId)
  const found: KeyEntry[] = []
  for (const group of new Set(steps.flatMap((step) => keys.map((key) => getOperatorKeyGroup(step, key))))) {
    found.push(...listEntries((await view.readGroup(group)).rows, steps).filter(({ key }) => keys.includes(key)))
  }
  return found
}
