import type { EventTimeView, IssueKind, Overview } from './api.ts'
import { createTrendLine } from './charts.ts'
import { createElement, type Content, type Tone } from './dom.ts'
import { formatBytes, formatCount, formatDuration, formatRate, UNKNOWN } from './format.ts'
import type { History } from './history.ts'

interface Tile {
  readonly title: string
  readonly value: string
  readonly detail: string
  readonly tone?: Tone
  readonly chart?: Content
}

/** `isOffline` is whether `overview` is the last one of a process that no longer responds. */
export function createTiles(overview: Overview, history: History, isOffline: boolean): HTMLElement[] {
  const { rate, records, eventTime, deadLetterCount, deadLetters, clusterSubtasks, memory, cachedKeys } = overview
  const scope = clusterSubtasks ? 'by this member' : 'in all'
  const tiles: (Tile | false | undefined)[] = [
    {
      title: 'Records a second',
      value: formatRate(rate),
      detail: records === undefined ? 'no current figures' : `${formatCount(records)} read ${scope}`,
      chart: createTrendLine(history.rates),
    },
    { ...describeLag(overview), chart: createTrendLine(history.lags) },
    eventTime && { ...describeEventTime(eventTime, overview.time), tone: getTone(overview, 'event_time_held') },
    describeLastCheckpoint(overview, isOffline),
    deadLetters.length > 0 && {
      title: 'Dead letters',
      // A recovery resets the count, but not the list.
      value: formatCount(deadLetterCount === undefined ? undefined : Math.max(deadLetterCount, deadLetters.length)),
      detail: `the last ${formatDuration(overview.time - deadLetters[0]!.time)} ago`,
      tone: getTone(overview, 'dead_letters'),
    },
    {
      title: 'Memory',
      value: isOffline ? UNKNOWN : formatBytes(memory),
      detail: cachedKeys === undefined ? 'of this process' : `${formatCount(cachedKeys)} keys in memory`,
    },
  ]
  return tiles.flatMap((tile) => (tile ? createTile(tile) : []))
}

function describeLag(overview: Overview): Tile {
  const { lag, isLagPartial, repartitionLag, clusterSubtasks } = overview
  const repartitionDetail = repartitionLag ? `; ${formatCount(repartitionLag)} batches between subtasks` : ''
  return {
    title: clusterSubtasks ? 'Lag of the job' : 'Lag',
    value: (isLagPartial && lag !== undefined ? '≥ ' : '') + formatCount(lag),
    detail: describeLagTrend(overview) + repartitionDetail,
    tone: getTone(overview, 'source_unreachable') || getTone(overview, 'falling_behind'),
  }
}

function describeLagTrend({ lag, lagTrend }: Overview): string {
  if (!lag || !lagTrend) return 'records left to read'
  const { direction, recordsPerSecond, catchUpMs } = lagTrend
  if (direction === 'steady') return 'records left to read, steady'
  const trend = `${direction} by ${formatRate(Math.abs(recordsPerSecond))}/s`
  return catchUpMs === undefined ? `${trend}, not catching up` : `${trend}, caught up in ${formatDuration(catchUpMs)}`
}

function describeEventTime({ watermark, holder }: EventTimeView, now: number): Tile {
  const details = watermark === undefined ? [] : [new Date(watermark).toLocaleString('sv')]
  if (holder) {
    const { source, partition, durationMs } = holder
    const name = partition === undefined ? `source ${source}` : `partition ${partition} of ${source}`
    details.push(durationMs === undefined ? `follows ${name}` : `held for ${formatDuration(durationMs)} by ${name}`)
  }
  return {
    title: 'Event time',
    value: formatRelativeTime(watermark, now),
    detail: details.join(', ') || 'no watermark',
  }
}

function describeLastCheckpoint(overview: Overview, isOffline: boolean): Tile {
  const { lastCheckpoint, clusterSubtasks, time } = overview
  const title = isOffline ? 'Last known checkpoint' : 'Last checkpoint'
  if (!lastCheckpoint) return { title, value: UNKNOWN, detail: 'none seen yet' }
  return {
    title,
    value: formatRelativeTime(Math.min(lastCheckpoint.time, time), time),
    detail: clusterSubtasks ? `the oldest of ${clusterSubtasks.length} subtasks` : `number ${lastCheckpoint.id}`,
    tone: isOffline ? 'bad' : getTone(overview, 'checkpoint_overdue'),
  }
}

function formatRelativeTime(time: number | undefined, now: number): string {
  if (time === undefined) return UNKNOWN
  return time > now ? `in ${formatDuration(time - now)}` : `${formatDuration(now - time)} ago`
}

function getTone({ issues }: Overview, kind: IssueKind): Tone {
  const issue = issues.find((candidate) => candidate.kind === kind)
  if (!issue) return ''
  return issue.severity === 'error' ? 'bad' : 'warn'
}

function createTile({ title, value, detail, tone, chart }: Tile): HTMLElement {
  return createElement(
    'div',
    `tile ${tone || (value === UNKNOWN ? 'neutral' : '')}`,
    createElement('span', '', title),
    createElement('strong', '', value),
    createElement('small', '', detail),
    chart ?? '',
  )
}
