import { buildGraph, type Job } from '../../core/api/job.ts'
import type { StateDescriptors } from '../../core/spi/state.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { createExecutionPlan } from '../../runtime/plan/execution-plan.ts'
import type { EditedOperator } from '../../state/editing/group-editor.ts'
import { ItemConverter } from '../../state/handles/item-converter.ts'
import { describeState } from '../../state/labels.ts'
import { upgradeState } from '../../state/migration/index.ts'
import type { KeyedStateSchema, SavedState } from '../../state/snapshot.ts'

export interface EditableOperator extends EditedOperator {
  /** The schemas of its keyed states as they are stored, by name. */
  readonly states: ReadonlyMap<string, KeyedStateSchema>
  /** The same as the job's file declares them. Empty if the job was named otherwise. */
  readonly declaredStates: ReadonlyMap<string, KeyedStateSchema>
  readonly descriptors: StateDescriptors
}

/**
 * The keyed operators of a checkpoint. Given the job's code, they include the operators and states that it declares and
 * the checkpoint does not have yet, so that these can be filled before their first run.
 */
export class EditableOperators {
  private readonly declared: Map<string, StateDescriptors>
  private readonly usedById = new Map<string | undefined, EditableOperator>()
  private nextPrefix: number

  constructor(
    private readonly jobName: string,
    private readonly saved: SavedState,
    job: Job | undefined,
  ) {
    const nodes = job ? createExecutionPlan(buildGraph(job)).nodes : []
    this.declared = new Map(
      nodes.flatMap(({ id, isKeyed, descriptors }) => (isKeyed && id !== undefined ? [[id, descriptors]] : [])),
    )
    this.nextPrefix = Math.max(-1, ...saved.operators.map(({ keyed }) => keyed?.prefix ?? -1)) + 1
  }

  /** The operators that `get` has returned. */
  get used(): EditableOperator[] {
    return [...new Set(this.usedById.values())]
  }

  /** With no `id`, returns the only keyed operator. */
  get(id: string | undefined): EditableOperator {
    return this.usedById.getOrInsertComputed(id, this.findOperator)
  }

  /** Returns a copy of `saved` with the schemas of the operators that `get` has returned. */
  readonly addSchemas = (saved: SavedState): SavedState => {
    const schemas = new Map(this.used.map(({ schema }) => [schema.id, schema]))
    const existing = saved.operators.map((operator) => schemas.get(operator.id) ?? operator)
    return { ...saved, operators: [...new Set([...existing, ...schemas.values()])] }
  }

  private readonly findOperator = (id: string | undefined): EditableOperator => {
    const savedIds = this.saved.operators.flatMap((operator) => (operator.keyed ? operator.id : []))
    const ids = [...new Set([...savedIds, ...this.declared.keys()])]
    if (id === undefined && ids.length === 1) return this.get(ids[0])
    if (id !== undefined && ids.includes(id)) return this.createOperator(id)
    const choices = ids.join(', ') || 'none'
    if (id === undefined)
      throw new MillraceError(
        'INVALID_OPTION',
        `No step is named. Those of '${this.jobName}' with keyed state are: ${choices}`,
      )
    throw new MillraceError(
      'NOT_FOUND',
      `Job '${this.jobName}' has no operator '${id}' with keyed state. It has: ${choices}`,
    )
  }

  private createOperator(id: string): EditableOperator {
    const old = this.saved.operators.find((operator) => operator.id === id)
    const descriptors = this.declared.get(id) ?? {}
    const job = { parallelism: 1, operators: [{ id, descriptors, keyed: true }] }
    const declared = upgradeState(undefined, job, { allowDroppedState: false, now: 0 }).operators[0]!.keyed!.states
    const savedStates = old?.keyed?.states ?? []
    // Appended, since a state's index identifies it in the stored rows.
    const states = [...savedStates, ...declared.filter(({ name }) => !savedStates.some((each) => each.name === name))]
    const retentionsMs = declared.flatMap(({ name }) => {
      const { ttl } = new ItemConverter(describeState(id, name), descriptors[name]!.options)
      return ttl ? [[name, ttl.retentionMs] as const] : []
    })
    return {
      schema: { id, states: [], ...old, keyed: { prefix: old?.keyed?.prefix ?? this.nextPrefix++, states } },
      retentionsMs: new Map(retentionsMs),
      states: new Map(states.map((state) => [state.name, state])),
      declaredStates: new Map(declared.map((state) => [state.name, state])),
      descriptors,
    }
  }
}
