import type { RuleDefinition } from '../definition/definition.ts'
import { OVERRIDDEN } from '../groups/group-runner.ts'
import { CompiledRule, RuleCounters, type FailureHandler } from './compiled-rule.ts'
import type { Grouping } from './grouping.ts'
import { MatchIndex, removeElement } from './match-index.ts'

/** The rules with one `match` and one `groupBy`. A record is sent once for each route that it matches. */
export interface Route {
  readonly id: string
  /** Distinct among the routes of one `RuleSet`, and the same in two that have had the same changes. */
  readonly index: number
  readonly grouping: Grouping
  readonly rules: CompiledRule[]
  /** The number of its rules that are evaluated as each record arrives. */
  unorderedCount: number
}

/** The compiled form of the evaluator's broadcast state. */
export class RuleSet {
  readonly rules = new Map<string, CompiledRule>()
  readonly rulesByStateId = new Map<number, CompiledRule>()
  readonly routesById = new Map<string, Route>()
  readonly routeIndex = new MatchIndex<Route>()
  /** By rule id. */
  readonly counters = new Map<string, RuleCounters>()
  /** Rises with each change to the rules. */
  changeCount = 0
  /** By `Route.index`, the rule of each route that has only one. */
  private readonly onlyRules: (CompiledRule | undefined)[] = []
  private readonly freeRouteIndexes: number[] = []
  private readonly freeRuleIndexes: number[] = []
  /** By the id of the general rule, the rules that override it. */
  private readonly overriders = new Map<string, MatchIndex<CompiledRule>>()

  constructor(definitions: Iterable<readonly [string, RuleDefinition]> = []) {
    for (const [id, definition] of definitions) this.set(id, definition)
  }

  getCounters(ruleId: string): RuleCounters {
    return this.counters.getOrInsertComputed(ruleId, () => new RuleCounters())
  }

  set(id: string, definition: RuleDefinition): CompiledRule {
    const rule = new CompiledRule(id, definition, this.getCounters(id))
    this.delete(id)
    rule.index = this.freeRuleIndexes.pop() ?? this.rules.size
    this.rules.set(id, rule)
    this.rulesByStateId.set(rule.stateId, rule)
    const route = this.routesById.get(rule.routeId) ?? this.addRoute(rule)
    route.rules.push(rule)
    if (!rule.isOrdered) route.unorderedCount++
    this.updateRoute(route)
    if (definition.overrides !== undefined)
      this.overriders.getOrInsertComputed(definition.overrides, () => new MatchIndex()).add(rule, definition.match)
    return rule
  }

  /**
   * Returns the rule of a route that has only one, unless the route has another index here. With thousands of routes, this
   * has a fraction of the cache misses of `routesById`.
   */
  findOnlyRule(routeId: string, routeIndex: number): CompiledRule | undefined {
    const rule = routeIndex < this.onlyRules.length ? this.onlyRules[routeIndex] : undefined
    // Unlike ===, it does not read a string that it compares with itself.
    return rule !== undefined && Object.is(rule.routeId, routeId) ? rule : undefined
  }

  /** Removes the counters of deleted rules that have no alerts left to resolve. */
  pruneCounters(): void {
    if (this.counters.size === this.rules.size) return
    for (const [id, { openAlertCount }] of this.counters)
      if (openAlertCount === 0 && !this.rules.has(id)) this.counters.delete(id)
  }

  /**
   * Returns the input that a record of the rule's route gives `rule`, or undefined if it gives none. It is `OVERRIDDEN` if
   * the record matches a rule that overrides `rule`.
   */
  readInput(rule: CompiledRule, record: unknown, onFailure: FailureHandler): number | undefined {
    if (!rule.test(record, onFailure)) return undefined
    const isOverridden = this.overriders.size > 0 && this.overriders.get(rule.id)?.visitMatches(record, claimsRecord)
    return isOverridden ? OVERRIDDEN : rule.readInput(record, onFailure)
  }

  delete(id: string): void {
    const rule = this.rules.get(id)
    if (rule === undefined) return
    rule.counters.previousMatchCount += rule.matchCount
    this.rules.delete(id)
    this.freeRuleIndexes.push(rule.index)
    this.rulesByStateId.delete(rule.stateId)
    const route = this.routesById.get(rule.routeId)!
    removeElement(route.rules, rule)
    if (!rule.isOrdered) route.unorderedCount--
    this.updateRoute(route)
    if (route.rules.length === 0) {
      this.routesById.delete(rule.routeId)
      this.routeIndex.delete(route)
      this.freeRouteIndexes.push(route.index)
    }
    const { overrides } = rule.definition
    if (overrides === undefined) return
    const overriders = this.overriders.get(overrides)!
    overriders.delete(rule)
    if (overriders.size === 0) this.overriders.delete(overrides)
  }

  private addRoute({ routeId, grouping, definition }: CompiledRule): Route {
    const route: Route = {
      id: routeId,
      index: this.freeRouteIndexes.pop() ?? this.onlyRules.length,
      grouping,
      rules: [],
      unorderedCount: 0,
    }
    this.routesById.set(routeId, route)
    this.routeIndex.add(route, definition.match)
    return route
  }

  /** Call after a change to the route's `rules`. */
  private updateRoute({ index, rules }: Route): void {
    this.onlyRules[index] = rules.length === 1 ? rules[0] : undefined
    this.changeCount++
  }
}

function claimsRecord(rule: CompiledRule, record: unknown): boolean {
  return rule.claimsRecord(record)
}
