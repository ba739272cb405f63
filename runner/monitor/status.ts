import { styleText } from 'node:util'
import prettyBytes from 'pretty-bytes'
import prettyMs from 'pretty-ms'
import type { Logger } from '../../core/spi/logger.ts'
import { eraseStatusLine, showStatusLine } from '../../core/util/standard-output.ts'
import { KEY_GROUPS } from '../../state/key-groups.ts'
import { escapeControlCharacters } from './control-characters.ts'
import { takeSample, type Sample } from './sample.ts'
import { getPhase, isProcessing, type MonitoredJob } from './monitored-job.ts'

const STATUS_INTERVAL_MS = 500
const PROGRESS_INTERVAL_MS = 5000

/** Periodically updates the status line at the bottom of the terminal. */
export function showStatus(job: MonitoredJob): { close(): void } {
  let isClosed = false
  const refresh = async (): Promise<void> => {
    const sample = await takeSample(job)
    if (isClosed) return
    const line = `${escapeControlCharacters(job.name)} · ${describeStatus(sample)}`
    // A line that wraps could not be erased.
    const truncated = line.slice(0, (process.stderr.columns || Infinity) - 1)
    showStatusLine(styleText(getColour(sample), truncated, { stream: process.stderr }))
    timer.refresh()
  }
  const timer = setTimeout(() => void refresh(), STATUS_INTERVAL_MS).unref()
  return {
    close() {
      isClosed = true
      clearTimeout(timer)
      eraseStatusLine()
    },
  }
}

/** Logs the progress of a long start-up. Used when there is no status line. */
export function logProgress(job: MonitoredJob, log: Logger): { close(): void } {
  const report = async (): Promise<void> => {
    if (!['restoring', 'reading rules'].includes(getPhase(job))) return
    const { phase, restored, records } = await takeSample(job)
    log.info({ keyGroups: restored.groups, bytes: restored.bytes, records }, `Still ${phase}`)
  }
  const timer = setInterval(() => void report(), PROGRESS_INTERVAL_MS).unref()
  return { close: () => clearInterval(timer) }
}

export function describeStatus(sample: Sample): string {
  const { phase, issues, restored, records, rate, lastCheckpoint, bottleneck, deadLetterCount, time } = sample
  if (phase === 'restoring' && restored.groups > 0) {
    return `restoring · ${restored.groups} of ${KEY_GROUPS} key groups · ${prettyBytes(restored.bytes)}`
  }
  const status = [phase, ...issues.map(({ summary }) => summary)].join(', ')
  if (!isProcessing(sample)) return status
  const parts = [
    status,
    `${rate === undefined ? '?' : formatCompact(rate)} records/s`,
    describeLag(sample),
    bottleneck !== undefined && `bottleneck ${escapeControlCharacters(bottleneck)}`,
    deadLetterCount && `${formatCompact(deadLetterCount)} dead-lettered`,
    lastCheckpoint && `checkpoint ${lastCheckpoint.id}, ${formatDuration(time - lastCheckpoint.time)} ago`,
    records !== undefined && `${formatCompact(records)} read`,
  ]
  return parts.filter(Boolean).join(' · ')
}

function describeLag({ lag, isLagPartial, lagTrend }: Sample): string | undefined {
  if (lag === undefined) return isLagPartial ? 'lag ?' : undefined
  const text = `lag ${isLagPartial ? '≥ ' : ''}${formatCompact(lag)}`
  if (lagTrend?.catchUpMs !== undefined) return `${text}, caught up in ${formatDuration(lagTrend.catchUpMs)}`
  return lagTrend?.direction === 'rising' ? `${text}, rising` : text
}

function getColour({ phase, issues }: Sample): 'green' | 'yellow' | 'red' {
  if (issues.some(({ severity }) => severity === 'error')) return 'red'
  return phase === 'running' && issues.length === 0 ? 'green' : 'yellow'
}

function formatDuration(durationMs: number): string {
  return prettyMs(Math.max(durationMs, 0), { compact: true })
}

function formatCompact(count: number): string {
  return Math.round(count).toLocaleString('en', { notation: 'compact', maximumFractionDigits: 1 })
}
