import { isSameKeyPartitioning, type KeyPartitioning } from '../../core/api/key-partitioning.ts'
import type {
  KeyedStateKind,
  OperatorStateKind,
  StateDescriptor,
  StateDescriptors,
  StateKind,
} from '../../core/spi/state.ts'
import { getStateFormat, getStateSchema, isKeyedKind } from '../cells/state-format.ts'
import { SWEEP_SEQUENCE_STATE } from '../keyed/layout.ts'
import { readPart, writePart } from '../operator/parts.ts'
import { createKeyGroupSelector, type KeyGroupSelector } from '../partition-groups.ts'
import type { OperatorSchema, OperatorStatePart, SavedState, StateSchema, StateUpgrade } from '../snapshot.ts'
import { planSweepRegrouping, type SweepRegrouping } from '../sweeps/regroup-sweeps.ts'
import { createNotKeyedError, createRemovedOperatorError, isRestorable, isUserState } from './compatibility.ts'
import { ListAssigner } from './list-assigner.ts'
import { createMigration } from './migrate-cell.ts'
import { getStateParts, readPartItems } from './redistribute.ts'
import { type Rewrite, rewriteGroup } from './rewrite-group.ts'

export interface JobOperator {
  readonly id: string
  readonly descriptors: StateDescriptors
  readonly keyed: boolean
  /** Set if only the first subtask receives records, regardless of the parallelism. */
  readonly isSingle?: boolean
  /** See `PlanNode.keyPartitioning`. */
  readonly keyPartitioning?: KeyPartitioning | undefined
  /** The ids of the operators that its records reach without an exchange. */
  readonly forwardConsumerIds?: readonly string[]
}

export interface JobState {
  readonly parallelism: number
  readonly operators: readonly JobOperator[]
  /** Set if the saved state is that of one subtask of a cluster, from which no element may move. */
  readonly isOneSubtask?: boolean
}

export interface UpgradeOptions {
  readonly allowDroppedState: boolean
  /** The last access timestamp for the items of a state that gains a TTL. */
  readonly now: number
}

/** Adapts the `saved` state, if any, to the current `job`. Does not mutate its arguments. */
export function upgradeState(saved: SavedState | undefined, job: JobState, options: UpgradeOptions): StateUpgrade {
  return new Upgrader(saved ?? { parallelism: job.parallelism, operators: [], parts: [] }, job, options).upgrade()
}

class Upgrader {
  private readonly rewrites = new Map<number, Rewrite>()
  private readonly keyGroupSelectors = new Map<number, KeyGroupSelector>()
  private readonly listAssigner: ListAssigner
  private nextPrefix: number

  constructor(
    private readonly saved: SavedState,
    private readonly job: JobState,
    private readonly options: UpgradeOptions,
  ) {
    this.listAssigner = new ListAssigner(saved, job)
    this.nextPrefix = Math.max(-1, ...saved.operators.map(({ keyed }) => keyed?.prefix ?? -1)) + 1
  }

  upgrade(): StateUpgrade {
    const { job, saved, rewrites, keyGroupSelectors } = this
    for (const old of saved.operators) if (!job.operators.some(({ id }) => id === old.id)) this.dropOperator(old)
    const operators: OperatorSchema[] = []
    const parts: OperatorStatePart[] = []
    for (const operator of job.operators) {
      const old = saved.operators.find(({ id }) => id === operator.id)
      const schema = this.createSchema(operator, old)
      operators.push(schema)
      if (old === undefined) continue
      const regrouping = this.planRegrouping(operator, old)
      if (old.keyed) this.planKeyed(operator, old, schema, regrouping)
      for (const state of old.states) parts.push(...this.upgradeParts(operator, state, regrouping))
    }
    const upgrade = {
      parallelism: job.parallelism,
      operators,
      parts,
      hasMovedElements: this.listAssigner.hasMovedElements,
    }
    if (rewrites.size === 0) return upgrade
    return {
      ...upgrade,
      ...(keyGroupSelectors.size > 0 && { keyGroupSelectors }),
      rewriteGroup: async (group, rows) => rewriteGroup(rewrites, this.options.now, group, rows),
    }
  }

  /** Keyed states keep their order, and new ones follow, so that adding one rewrites nothing. */
  private createSchema(
    { id, descriptors, keyed, keyPartitioning: partitioning }: JobOperator,
    old: OperatorSchema | undefined,
  ): OperatorSchema {
    const names = new Set([...(old?.keyed?.states ?? []).map(({ name }) => name), ...Object.keys(descriptors)])
    const declared = [...names].flatMap((name) => {
      const descriptor = findDescriptor(descriptors, name)
      return descriptor ? [getStateSchema(name, descriptor)] : []
    })
    const states = declared.filter((state): state is StateSchema<OperatorStateKind> => !isKeyedKind(state.kind))
    if (!keyed) return { id, states }
    const keyedStates = declared
      .filter((state): state is StateSchema<KeyedStateKind> => isKeyedKind(state.kind))
      .map((state) => ({ ...state, hasTtl: descriptors[state.name]!.options.ttl !== undefined }))
    return {
      id,
      keyed: {
        prefix: old?.keyed?.prefix ?? this.nextPrefix++,
        states: keyedStates,
        ...(partitioning && { partitioning }),
      },
      states,
    }
  }

  private planKeyed(
    operator: JobOperator,
    old: OperatorSchema,
    schema: OperatorSchema,
    regrouping: SweepRegrouping | undefined,
  ): void {
    const { id, descriptors } = operator
    const { prefix, states } = old.keyed!
    if (!schema.keyed) return this.dropKeyed(old, createNotKeyedError(id))
    const kept = new Map(
      states
        .filter((state) => this.isRestorable(operator, state))
        .map((state) => [state.name, createMigration(id, state, descriptors[state.name]!, this.options.now)]),
    )
    const readSweepCursor = regrouping?.readCursor
    if (regrouping) {
      // Sweeps are numbered by key group, and all keys have had all of them.
      if (!readSweepCursor) kept.delete(SWEEP_SEQUENCE_STATE)
      this.keyGroupSelectors.set(prefix, createKeyGroupSelector(schema.keyed.partitioning))
    } else if (kept.size === states.length && ![...kept.values()].some(Boolean)) return
    this.rewrites.set(prefix, { action: 'migrate', saved: old, schema, descriptors, kept, readSweepCursor })
  }

  /** Returns the elements of one of the lists of `sweepStates`, which an operator without sweeps does not have. */
  private readSweepList<Element>({ id, states }: OperatorSchema, name: '$sweeps' | '$sweepProgress'): Element[] {
    const schema = states.find((state) => state.name === name)
    return schema ? (readPartItems(getStateParts(this.saved, id, name), schema) as Element[]) : []
  }

  /** Returns undefined unless the operator's keys change their group. */
  private planRegrouping(operator: JobOperator, old: OperatorSchema): SweepRegrouping | undefined {
    const partitioning = old.keyed?.partitioning
    if (isSameKeyPartitioning(partitioning, operator.keyPartitioning)) return undefined
    const hasPendingSweeps =
      SWEEP_SEQUENCE_STATE in operator.descriptors && this.readSweepList(old, '$sweeps').length > 0
    return planSweepRegrouping(this.readSweepList(old, '$sweepProgress'), hasPendingSweeps, partitioning)
  }

  private upgradeParts(
    operator: JobOperator,
    old: StateSchema<OperatorStateKind>,
    regrouping: SweepRegrouping | undefined,
  ): OperatorStatePart[] {
    if (!this.isRestorable(operator, old)) return []
    const descriptor = operator.descriptors[old.name] as StateDescriptor<unknown, OperatorStateKind>
    const schema = getStateSchema(old.name, descriptor)
    const regroup = regrouping?.elementRewrites.get(old.name)
    const migrate = regroup
      ? (cell: unknown): unknown => getStateFormat(old).mapItems(cell, regroup)
      : createMigration(operator.id, old, descriptor, this.options.now)
    const parts = getStateParts(this.saved, operator.id, old.name).map((part) =>
      migrate
        ? { ...part, bytes: writePart(migrate(readPart(part.bytes, getStateFormat(old))), getStateFormat(schema)) }
        : part,
    )
    return old.kind === 'operatorList' && parts.length > 0 ? this.listAssigner.assign(operator, schema, parts) : parts
  }

  private dropOperator(old: OperatorSchema): void {
    const hasItems = (state: StateSchema<OperatorStateKind>): boolean =>
      readPartItems(getStateParts(this.saved, old.id, state.name), state).length > 0
    if (!this.options.allowDroppedState && old.states.filter(isUserState).some(hasItems))
      throw createRemovedOperatorError(old.id)
    if (old.keyed) this.dropKeyed(old, createRemovedOperatorError(old.id))
  }

  private dropKeyed(old: OperatorSchema, error: Error): void {
    const { prefix, states } = old.keyed!
    const { allowDroppedState } = this.options
    if (!allowDroppedState && states.some(isUserState)) throw error
    this.rewrites.set(prefix, allowDroppedState ? { action: 'drop' } : { action: 'refuse', error })
  }

  private isRestorable({ id, descriptors }: JobOperator, old: StateSchema<StateKind>): boolean {
    return isRestorable(id, old, findDescriptor(descriptors, old.name), this.options.allowDroppedState)
  }
}

function findDescriptor(descriptors: StateDescriptors, name: string): StateDescriptor | undefined {
  return Object.hasOwn(descriptors, name) ? descriptors[name] : undefined
}
