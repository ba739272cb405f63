import prettyMs from 'pretty-ms'
import type { Issue, JobFigures, Problem, WatermarkHolderView } from '../dashboard/page/api.ts'
import { METRICS_TIMEOUT_MS } from './metrics-collector.ts'

/** The time allowed for a checkpoint, in addition to the longest pause between two. */
const CHECKPOINT_ALLOWANCE_MS = 5000
/** Dead letters and late records are an issue for this long. */
const DIVERTED_RECORD_ISSUE_MS = 300_000
/** An outage is logged more often than this. */
const WARNING_ISSUE_MS = 45_000

/** What is known of a job, from which its issues follow. */
export interface HealthInput extends Omit<JobFigures, 'issues'> {
  readonly isUnresponsive: boolean
  /** The longest time from the start of one checkpoint to the start of the next, in a healthy job. */
  readonly expectedCheckpointGapMs: number
  readonly repartitionLagDirection: string | undefined
  readonly watermarkHolder: WatermarkHolderView | undefined
  /** When a count of late records was last seen to rise. */
  readonly lastLateRecordTime: number | undefined
  readonly lastProblem: Problem | undefined
}

const CHECKS: readonly ((input: HealthInput) => Issue | false | undefined)[] = [
  checkResponsiveness,
  checkSources,
  checkCheckpoints,
  checkLag,
  checkDeadLetters,
  checkLateRecords,
  checkEventTime,
  checkWarnings,
]

/** Returns the reasons why the job is not healthy, the most severe first. */
export function listIssues(input: HealthInput): Issue[] {
  return CHECKS.flatMap((check) => check(input) || [])
}

function checkResponsiveness({ isUnresponsive }: HealthInput): Issue | false {
  const message = `A thread did not report its metrics within ${METRICS_TIMEOUT_MS} ms. A handler may be blocking it`
  return isUnresponsive && { kind: 'unresponsive', severity: 'error', summary: 'not responding', message }
}

function checkSources({ partitions }: HealthInput): Issue | undefined {
  const failed = partitions.filter(({ error }) => error !== undefined)
  if (failed.length === 0) return undefined
  const { name, error } = failed[0]!
  const subject = failed.length === 1 ? name : `${name} and ${failed.length - 1} more`
  const message = `The end of the partition ${subject} cannot be read: ${error}`
  return { kind: 'source_unreachable', severity: 'error', summary: 'source unreachable', message }
}

function checkCheckpoints({ time, lastCheckpoint, expectedCheckpointGapMs }: HealthInput): Issue | undefined {
  if (!lastCheckpoint || time - lastCheckpoint.time <= expectedCheckpointGapMs + CHECKPOINT_ALLOWANCE_MS)
    return undefined
  const message = `No checkpoint has been committed for ${formatAge(time - lastCheckpoint.time)}, so no exactly-once output has either`
  return { kind: 'checkpoint_overdue', severity: 'error', summary: 'checkpoint overdue', message }
}

function checkLag({ lagTrend, repartitionLagDirection, bottleneck }: HealthInput): Issue | undefined {
  const isRising = lagTrend?.direction === 'rising'
  if (!isRising && repartitionLagDirection !== 'rising') return undefined
  const symptom = isRising
    ? `The lag rises by ${lagTrend.recordsPerSecond.toLocaleString('en', { maximumSignificantDigits: 3 })} records a second`
    : 'The backlog in the repartition topics rises'
  const message = bottleneck === undefined ? symptom : `${symptom}. The bottleneck is '${bottleneck}'`
  return { kind: 'falling_behind', severity: 'warning', summary: 'falling behind', message }
}

function checkDeadLetters({ time, deadLetters: [newest] }: HealthInput): Issue | undefined {
  if (!newest || time - newest.time > DIVERTED_RECORD_ISSUE_MS) return undefined
  const { position, destination, reason } = newest
  const message = `The record at ${position} went to '${destination}' ${formatAge(time - newest.time)} ago: ${reason}`
  return { kind: 'dead_letters', severity: 'warning', summary: 'dead letters', message }
}

function checkLateRecords({ time, lastLateRecordTime = -Infinity }: HealthInput): Issue | undefined {
  if (time - lastLateRecordTime > DIVERTED_RECORD_ISSUE_MS) return undefined
  const message = `Records have arrived behind the watermark, last seen ${formatAge(time - lastLateRecordTime)} ago. A larger maxOutOfOrderness would admit them`
  return { kind: 'late_records', severity: 'warning', summary: 'late records', message }
}

/** A source that is wholly quiet holds event time in normal operation, so only a trailing partition is an issue. */
function checkEventTime({ watermarkHolder: holder }: HealthInput): Issue | undefined {
  if (holder?.partition === undefined || holder.durationMs === undefined) return undefined
  const { operator, source, partition, durationMs } = holder
  const message = `The partition ${partition} of source '${source}' has held the event time of '${operator}' for ${formatAge(durationMs)}`
  return { kind: 'event_time_held', severity: 'warning', summary: 'event time held', message }
}

/** A checkpoint that started after the warning shows that the job has overcome its cause. */
function checkWarnings({ time, lastProblem, lastCheckpoint }: HealthInput): Issue | undefined {
  if (!lastProblem || lastProblem.time < Math.max(time - WARNING_ISSUE_MS, lastCheckpoint?.time ?? 0)) return undefined
  return { kind: 'warning', severity: 'warning', summary: 'warning', message: lastProblem.message }
}

function formatAge(durationMs: number): string {
  return prettyMs(Math.max(durationMs, 1000), { compact: true })
}
