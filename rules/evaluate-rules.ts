import type { LateData } from '../core/api/late-data.ts'
import type { SideOutput } from '../core/api/side-output.ts'
import type { DataStream, Stream } from '../core/api/streams.ts'
import { MillraceError } from '../core/util/errors.ts'
import { checkOptionNames } from '../core/util/options.ts'
import { Evaluator } from './operators/evaluator.ts'
import { Router, type RouterOutput } from './operators/router.ts'
import { reportStates } from './operators/rule-reporter.ts'
import { ruleStates } from './operators/rule-updates.ts'
import type { Alert, InvalidRule, RuleRecord } from './types.ts'

/** The options of `evaluateRules`. */
export interface EvaluateRulesOptions<T> {
  /**
   * A side output for late records, or `'drop'` to count and discard them. Default: as for a window, the job's topic of
   * late records. A record is late only if it matches a rule that is evaluated in timestamp order.
   */
  lateData?: LateData<T>
  /** A side output for the reports of invalid rules, which are also logged and counted. */
  invalidRules?: SideOutput<InvalidRule>
  /**
   * Whether to log a warning for a rule that waits for event time to pass, as one with `absentFor` or `for` does. Set it
   * if the records' source has no `advanceWhenIdle`. Default: false.
   */
  warnsOfSilence?: boolean
}

/**
 * Evaluates the rules of the stream `rules` on `records`, and emits an alert each time that a group starts or stops
 * firing. It adds two operators, whose ids are `id` and `id` followed by `-route`.
 *
 * @example
 * ```ts
 * const rules = env.fromSource('rules', kafkaRecordSource({ topic: 'rules', format: ruleFormat() }))
 * const readings = env.fromSource('readings', source, { timestamp: (reading) => reading.ts })
 * evaluateRules('alerts', readings, rules).sinkTo('out', kafkaSink({ topic: 'alerts', format: json() }))
 * ```
 */
export function evaluateRules<T>(
  id: string,
  records: Stream<T>,
  rules: Stream<RuleRecord>,
  options: EvaluateRulesOptions<NoInfer<T>> = {},
): DataStream<Alert> {
  if (typeof id !== 'string' || typeof records?.union !== 'function' || typeof rules?.broadcast !== 'function')
    throw new MillraceError('INVALID_JOB', 'evaluateRules takes an id, a stream of records and a stream of rules')
  checkOptionNames(options, ['lateData', 'invalidRules', 'warnsOfSilence'], `evaluateRules '${id}'`)
  const evaluator = new Evaluator(options.lateData ?? 'default', options)
  // A union of one stream removes its keys, if it has any.
  return (records.union() as DataStream<T>)
    .process<RouterOutput>(`${id}-route`, new Router(evaluator))
    .keyBy(({ key }) => key)
    .connect(rules.broadcast({ ...ruleStates, ...reportStates }))
    .process(id, evaluator)
}
