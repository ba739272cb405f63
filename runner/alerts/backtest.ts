import { statSync } from 'node:fs'
import type { KafkaSourceOptions } from '../../connectors/kafka/index.ts'
import { defineJob, type Job } from '../../core/api/job.ts'
import { sideOutput } from '../../core/api/side-output.ts'
import type { Sink } from '../../core/spi/sink.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { evaluateRules, type Alert } from '../../rules/index.ts'
import type { MonitoredJob } from '../monitor/monitored-job.ts'
import { takeSample } from '../monitor/sample.ts'
import { collectStatistics, type StatisticsTable } from '../monitor/statistics.ts'
import { warningLogger } from '../monitor/text-logger.ts'
import { runJob } from '../run.ts'
import type { KafkaOptions } from '../settings.ts'
import { BacktestInput, MAX_FUTURE_SKEW_MS, type TimeRange } from './backtest-input.ts'
import { resolveBacktestRules } from './backtest-rules.ts'
import {
  createInputFormat,
  createInputSource,
  getEventTimeOptions,
  resolveInput,
  type InputConfig,
  type InputOptions,
} from './input.ts'
import type { RuleEntry } from './rule-file.ts'
import { ruleListSource } from './rule-list-source.ts'
import { parseTimeFlag } from './time-flag.ts'

const PROGRESS_INTERVAL_MS = 1000

export interface BacktestOptions extends InputOptions, KafkaOptions {
  rules?: string
  from?: string
  to?: string
}

export interface BacktestListener {
  onStart(ruleIds: string[]): void
  /** A returned promise applies backpressure. */
  onAlerts(alerts: Alert[]): Promise<void>
  /** `fraction` is the share of the input that has been read, if that is known. */
  onProgress(progress: { fraction: number | undefined; recordCount: number; alertCount: number }): void
}

/** Part of the output of `rules backtest --json`, so its property names are stable. */
export interface RuleSummary {
  readonly ruleId: string
  version?: string
  matches?: number
  errors?: number
  lastError?: string
  fired: number
  resolved: number
  /** The alerts that are open at the end of the input. */
  open?: number
}

/** Part of the output of `rules backtest --json`, so its property names are stable. */
export interface BacktestSummary {
  readonly records: number
  /** The lowest and highest timestamp of those records. */
  readonly from: number | undefined
  readonly to: number | undefined
  readonly recordsOutOfRange: number
  readonly lateRecords: number
  /** The `--max-out-of-orderness` with which no record would be late. */
  readonly maxOutOfOrdernessMs: number
  /** Whether that exceeds the flag's value. A live job may then find more records late than the backtest did. */
  readonly exceedsOutOfOrderness: boolean
  readonly futureRecords: number
  readonly badRecords: number
  readonly badRecordExamples: readonly string[]
  readonly rules: readonly RuleSummary[]
}

/**
 * Runs rules over a part of a topic or a file, with the operators of the alert job. Its state and checkpoints are in
 * memory, and it has no consumer group, transaction or dead-letter topic, so it writes nothing to Kafka.
 */
export async function runBacktest(
  ruleArgument: string | undefined,
  options: BacktestOptions,
  listener: BacktestListener,
): Promise<BacktestSummary> {
  const config = resolveInput(options)
  const range = resolveRange(options)
  const rules = await resolveBacktestRules(ruleArgument, options)
  listener.onStart(rules.map(({ key }) => key))
  return new Backtest(config, range, rules, listener).run(options)
}

function resolveRange({ from, to }: BacktestOptions): TimeRange {
  const range = {
    from: from === undefined ? -Infinity : parseTimeFlag(from, 'from'),
    to: to === undefined ? Infinity : parseTimeFlag(to, 'to'),
  }
  if (range.from < range.to) return range
  throw new MillraceError('INVALID_OPTION', `from must be before --to, ${to}, not ${from}`)
}

function createCountingSink(count: () => void): Sink<unknown> {
  return { open: () => ({ write: count }) }
}

class Backtest {
  private readonly input: BacktestInput
  private readonly ruleSummaries: Map<string, RuleSummary>
  private alertCount = 0
  private lateCount = 0
  private futureCount = 0
  private monitoredJob: MonitoredJob | undefined
  private statistics: StatisticsTable | undefined
  private hasEnded = false

  constructor(
    private readonly config: InputConfig,
    private readonly range: TimeRange,
    private readonly rules: readonly RuleEntry[],
    private readonly listener: BacktestListener,
  ) {
    this.input = new BacktestInput(range, getEventTimeOptions(config).timestamp)
    this.ruleSummaries = new Map(rules.map(({ key }) => [key, { ruleId: key, fired: 0, resolved: 0 }]))
  }

  async run({ brokers, kafka }: KafkaOptions): Promise<BacktestSummary> {
    // A recovery would print alerts twice, so a reader of the output that pauses must not cause one.
    const options = { brokers, kafka, checkpoints: 'memory', checkpointTimeout: '24d', logger: warningLogger }
    const timer = setInterval(() => void this.reportProgress(), PROGRESS_INTERVAL_MS)
    try {
      await runJob(this.defineJob(), options, {
        caller: 'command line',
        stop: new AbortController().signal,
        onLaunch: ({ monitoredJob }) => (this.monitoredJob = monitoredJob),
      })
    } finally {
      this.hasEnded = true
      clearInterval(timer)
    }
    return this.createSummary()
  }

  private defineJob(): Job {
    const { config, input } = this
    const [lateData, futureData] = [sideOutput<unknown>('late'), sideOutput<unknown>('future')]
    return defineJob('backtest', (env) => {
      const rules = env.fromSource('rules', ruleListSource(this.rules, 'The rules to test'))
      const source = createInputSource(config, {
        format: input.wrapFormat(createInputFormat(config)),
        groupId: false,
        ...this.getOffsetOptions(),
      })
      const records = env.fromSource('input', input.wrapSource(source), {
        maxOutOfOrderness: config.maxOutOfOrdernessMs,
        futureData,
      })
      const alerts = evaluateRules('alerts', records, rules, { lateData })
      alerts.sinkTo('output', this.createAlertSink())
      alerts.getSideOutput(lateData).sinkTo(
        'late',
        createCountingSink(() => this.lateCount++),
      )
      records.getSideOutput(futureData).sinkTo(
        'future',
        createCountingSink(() => this.futureCount++),
      )
    })
  }

  /**
   * Kafka indexes its own timestamps. A record may have been written any time after the timestamp in its field, so with
   * such a field the topic is read to its end.
   */
  private getOffsetOptions(): Pick<KafkaSourceOptions<unknown>, 'startingOffsets' | 'stoppingOffsets'> {
    const { from, to } = this.range
    const hasField = this.config.timestampField !== undefined
    const start = hasField ? from - MAX_FUTURE_SKEW_MS : from
    const end = hasField ? Infinity : Math.ceil(to + this.config.maxOutOfOrdernessMs)
    return {
      startingOffsets: start > 0 ? { timestamp: start } : 'earliest',
      stoppingOffsets: end < Infinity ? { timestamp: Math.max(end, 0) } : 'latest',
    }
  }

  private createAlertSink(): Sink<Alert> {
    const pending: Alert[] = []
    return {
      open: () => ({
        write: (alert) => {
          this.alertCount++
          this.ruleSummaries.get(alert.ruleId)![alert.status === 'firing' ? 'fired' : 'resolved']++
          pending.push(alert)
        },
        flush: () => (pending.length > 0 ? this.listener.onAlerts(pending.splice(0)) : undefined),
        // The operators are closed after the last checkpoint, so that is the last moment to read their statistics.
        checkpointCommitted: async () => {
          this.statistics = (await collectStatistics(this.monitoredJob!))?.[0]
        },
      }),
    }
  }

  private async reportProgress(): Promise<void> {
    const fraction = await this.getProgressFraction()
    if (!this.hasEnded)
      this.listener.onProgress({ fraction, recordCount: this.input.recordCount, alertCount: this.alertCount })
  }

  private async getProgressFraction(): Promise<number | undefined> {
    const { path } = this.config
    const { byteCount, recordCount, outOfRangeCount, badRecordCount } = this.input
    if (path !== undefined) {
      const size = statSync(path, { throwIfNoEntry: false })?.size
      return size ? Math.min(1, byteCount / size) : undefined
    }
    const lag = this.monitoredJob && (await takeSample(this.monitoredJob)).lag
    const readCount = recordCount + outOfRangeCount + badRecordCount
    return lag === undefined ? undefined : readCount / (readCount + lag || 1)
  }

  private createSummary(): BacktestSummary {
    const { input } = this
    const hasTimeRange = input.minTimestamp <= input.maxTimestamp
    if (input.badRecordCount > 0 && input.recordCount === 0 && input.outOfRangeCount === 0) {
      throw new MillraceError(
        'BAD_RECORD',
        `No record could be read. Check --format and --timestamp. The first of ${input.badRecordCount} is at ${input.badRecordExamples[0]}`,
      )
    }
    for (const [ruleId, summary] of this.ruleSummaries) {
      const {
        version,
        matches,
        errors,
        last_error: lastError,
        open_alerts: open,
      } = Object.fromEntries(this.statistics?.rows.get(ruleId) ?? [])
      Object.assign(summary, { version, matches, errors, lastError, open })
    }
    return {
      records: input.recordCount,
      from: hasTimeRange ? input.minTimestamp : undefined,
      to: hasTimeRange ? input.maxTimestamp : undefined,
      recordsOutOfRange: input.outOfRangeCount,
      lateRecords: this.lateCount,
      maxOutOfOrdernessMs: input.maxOutOfOrdernessMs,
      exceedsOutOfOrderness: input.maxOutOfOrdernessMs > this.config.maxOutOfOrdernessMs,
      futureRecords: this.futureCount,
      badRecords: input.badRecordCount,
      badRecordExamples: input.badRecordExamples,
      rules: [...this.ruleSummaries.values()],
    }
  }
}
