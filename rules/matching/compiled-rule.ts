import { compileCondition, compileMeasurement, type Condition, type Measurement } from '../cel/expression.ts'
import { Failure } from '../cel/values.ts'
import {
  computeRouteId,
  computeStateId,
  computeVersion,
  isOrdered,
  type RuleDefinition,
} from '../definition/definition.ts'
import { getGroupLogic } from '../groups/create-logic.ts'
import type { GroupLogic } from '../groups/group.ts'
import { getGrouping, type Grouping } from './grouping.ts'
import { compileMatch } from './match-index.ts'

/** What one subtask has counted for a rule id, over all its versions. */
export class RuleCounters {
  /** The `matchCount` of the versions before the current one. */
  previousMatchCount = 0
  errorCount = 0
  lastError: string | undefined = undefined
  /** Alerts fired less alerts resolved. After a rescale, only the sum over all subtasks is meaningful. */
  openAlertCount = 0
}

interface CompiledStep {
  readonly matches: ((record: unknown) => boolean) | undefined
  readonly where: Condition | undefined
}

/** One version of a rule, ready to evaluate. */
export class CompiledRule {
  // The fields that each record reads come first, so that they share cache lines.
  readonly routeId: string
  private readonly where: Condition | undefined
  private readonly value: Measurement | undefined
  readonly isOrdered: boolean
  readonly logic: GroupLogic
  matchCount = 0
  readonly stateId: number
  /** Distinct among the rules of one `RuleSet`, which sets it. */
  index = 0
  readonly version: string
  readonly grouping: Grouping
  private readonly steps: readonly CompiledStep[] | undefined

  constructor(
    readonly id: string,
    readonly definition: RuleDefinition,
    public counters = new RuleCounters(),
  ) {
    this.version = computeVersion(definition)
    this.stateId = computeStateId(id, definition)
    this.isOrdered = isOrdered(definition)
    this.routeId = computeRouteId(definition)
    this.grouping = getGrouping(definition, this.routeId)
    this.logic = getGroupLogic(definition)
    this.where = compileWhere(definition.where)
    this.value = definition.value === undefined ? undefined : compileMeasurement(definition.value)
    this.steps = definition.sequence?.map(({ match, where }) => ({
      matches: compileMatch(match),
      where: compileWhere(where),
    }))
  }

  /** Evaluates `where`. The rule's `match` is tested by the index that holds the rule. */
  test(record: unknown, onFailure: FailureHandler = ignoreFailure): boolean {
    const result = this.where === undefined || this.where(record)
    if (typeof result === 'boolean') return result
    onFailure(this, 'where', result)
    return false
  }

  /**
   * Returns what a record that passes `test` contributes to its group: its value, or a bit for each step of a sequence
   * that it matches. Returns undefined if it contributes nothing.
   */
  readInput(record: unknown, onFailure: FailureHandler = ignoreFailure): number | undefined {
    if (this.value === undefined) return this.steps === undefined ? 0 : this.readStepMask(record, onFailure)
    const value = this.value(record)
    if (typeof value === 'number') return value
    onFailure(this, 'value', value)
    return undefined
  }

  /** Counts a record that has given the rule `input`, unless that is `OVERRIDDEN`. */
  countMatch(input: number): void {
    if (!Number.isNaN(input)) this.matchCount++
  }

  /** Whether a record that satisfies `match` matches this rule, and so is withheld from the rule that it overrides. */
  claimsRecord(record: unknown): boolean {
    if (!this.test(record) || this.grouping.getKey(record) instanceof Failure) return false
    return this.steps !== undefined || this.readInput(record) !== undefined
  }

  /** A step whose `where` fails does not match. The other steps may, since they often describe other event types. */
  private readStepMask(record: unknown, onFailure: FailureHandler): number | undefined {
    let mask = 0
    let hasFailed = false
    for (const [index, { matches, where }] of this.steps!.entries()) {
      const result = (matches?.(record) ?? true) && (where?.(record) ?? true)
      if (result === true) mask |= 1 << index
      else if (result !== false && !hasFailed) {
        hasFailed = true
        onFailure(this, `sequence[${index}].where`, result)
      }
    }
    return mask === 0 ? undefined : mask
  }
}

/** Called when the expression in the rule's `field` fails on a record. */
export type FailureHandler = (rule: CompiledRule, field: string, failure: Failure) => void

function ignoreFailure(): void {}

function compileWhere(source: string | undefined): Condition | undefined {
  return source === undefined ? undefined : compileCondition(source)
}
