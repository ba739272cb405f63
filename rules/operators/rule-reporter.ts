import type { BroadcastContext, LifecycleContext, NoStates } from '../../core/api/process-function.ts'
import type { SideOutput } from '../../core/api/side-output.ts'
import { broadcastState } from '../../core/api/state-descriptors.ts'
import type { StatisticsRow } from '../../core/spi/metrics.ts'
import type { MapState, ReadonlyMapState, StateDescriptor } from '../../core/spi/state.ts'
import { waitsForTime } from '../definition/definition.ts'
import { MAX_NAME_LENGTH } from '../limits.ts'
import type { CompiledRule } from '../matching/compiled-rule.ts'
import type { RuleSet } from '../matching/rule-set.ts'
import type { InvalidRule } from '../types.ts'
import type { RuleUpdate } from './rule-updates.ts'

/** By rule id, why its latest record was refused. */
export type ReportStates = { readonly invalid: StateDescriptor<MapState<string, string>, 'broadcast'> }

export const reportStates: ReportStates = { invalid: broadcastState() }

export interface ReportOptions {
  readonly invalidRules?: SideOutput<InvalidRule> | undefined
  readonly warnsOfSilence?: boolean | undefined
}

const MAX_STORED_REPORT_COUNT = 1000
const MAX_SILENCE_WARNING_COUNT = 10

/** Tells the user about the rules: through statistics, the log and a side output. Only subtask 0 emits and logs. */
export class RuleReporter {
  private silenceWarningCount = 0

  constructor(
    private readonly context: LifecycleContext<NoStates, ReportStates>,
    ruleSet: RuleSet,
    private readonly options: ReportOptions,
  ) {
    context.counter('invalid_rules')
    context.registerStatistics({
      name: 'rule',
      columns: {
        version: 'text',
        matches: 'counter',
        errors: 'counter',
        open_alerts: 'gauge',
        last_error: 'text',
        invalid: 'warning',
      },
      collect: () => listRows(ruleSet, context.broadcast.invalid),
    })
    for (const rule of ruleSet.rules.values()) this.warnOfSilence(rule)
  }

  reportUpdate({ ruleId, previous, current }: RuleUpdate, context: BroadcastContext<NoStates, ReportStates>): void {
    context.broadcast.invalid.remove(ruleId)
    if (current && current !== previous) this.warnOfSilence(current)
  }

  reportInvalidRule(report: InvalidRule, context: BroadcastContext<NoStates, ReportStates>): void {
    const ruleId = report.ruleId?.slice(0, MAX_NAME_LENGTH)
    const cause = `${report.field} ${report.reason}`
    if (ruleId !== undefined) {
      const { invalid } = context.broadcast
      invalid.put(ruleId, cause)
      for (const oldestId of invalid.keys().slice(0, -MAX_STORED_REPORT_COUNT)) invalid.remove(oldestId)
    }
    if (context.subtaskIndex !== 0) return
    context.counter('invalid_rules').inc()
    const name = ruleId === undefined ? 'A rule' : `Rule ${JSON.stringify(ruleId)}`
    context.log.warn({ ruleId, field: report.field }, `${name} is invalid and was not applied: ${cause}`)
    if (this.options.invalidRules) context.output(this.options.invalidRules, report)
  }

  private warnOfSilence({ id, definition }: CompiledRule): void {
    if (!this.options.warnsOfSilence || this.context.subtaskIndex !== 0 || !waitsForTime(definition)) return
    if (this.silenceWarningCount++ >= MAX_SILENCE_WARNING_COUNT) return
    this.context.log.warn(
      { ruleId: id },
      `Rule ${JSON.stringify(id)} cannot notice total silence: it waits for event time, which stops while the whole ` +
        'input has no records. Set --advance-when-idle (advanceWhenIdle in code) to let it follow the clock',
    )
  }
}

function* listRows(ruleSet: RuleSet, invalid: ReadonlyMapState<string, string>): Generator<[string, StatisticsRow]> {
  const causes = new Map(invalid.entries())
  for (const { id, version, matchCount, counters } of ruleSet.rules.values()) {
    const { previousMatchCount, errorCount, openAlertCount, lastError } = counters
    const counts = { matches: previousMatchCount + matchCount, errors: errorCount, open_alerts: openAlertCount }
    yield [id, { version, ...counts, last_error: lastError, invalid: causes.get(id) }]
  }
  for (const [id, cause] of causes) if (!ruleSet.rules.has(id)) yield [id, { invalid: cause }]
}
