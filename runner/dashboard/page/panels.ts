import type { ClusterSubtaskView, Issue, Overview, PartitionView } from './api.ts'
import { createBarChart } from './charts.ts'
import {
  createBadge,
  createCode,
  createElement,
  createTable,
  createTime,
  getElement,
  setContent,
  type Tone,
} from './dom.ts'
import { formatBytes, formatCount, formatDuration, UNKNOWN } from './format.ts'
import { drawGraph } from './graph.ts'
import type { History } from './history.ts'
import { createTiles } from './tiles.ts'

const MAX_PARTITIONS = 200
const MAX_CHECKPOINTS = 5

export function showOverview(overview: Overview, history: History, isOffline: boolean): void {
  const { name, steps, issues, bottleneck, parallelism, problems } = overview
  document.body.classList.toggle('offline', isOffline)
  setContent('name', name)
  showStatus(overview, isOffline)
  const setup = [
    `parallelism ${parallelism}`,
    `state in ${overview.backend}`,
    `checkpoints in ${overview.checkpointLocation}`,
  ]
  if (!isOffline) setup.push(`up ${formatDuration(overview.time - overview.startedAt)}`)
  setContent('setup', setup.join(' · '))
  setContent('notice', ...issues.map((issue) => createElement('p', getIssueTone(issue), issue.message)))
  setContent('tiles', ...createTiles(overview, history, isOffline))
  setContent('graph', drawGraph(steps, bottleneck, getElement('graph').clientWidth))
  setContent('partitions', createPartitionTable(overview.partitions, overview.isLagPartial))
  showCheckpoints(overview)
  showDeadLetters(overview)

  const counters = steps.flatMap((step) =>
    step.counters.map(([counter, total]) => [step.name, createCode(counter), formatCount(total)]),
  )
  setContent('counters', createTable(['Operator', 'Name', 'Value'], counters, 'Count with ctx.counter(name).inc().'))

  const logged = problems
    .toReversed()
    .map(({ time, level, message }) => [
      createTime(time),
      createBadge(level, level === 'warn' ? 'warn' : 'bad'),
      message,
    ])
  setContent('problems', createTable(['Time', 'Level', 'Message'], logged, 'None since this process started.'))
}

export function showPhase(text: string, tone: Tone): void {
  getElement('phase').className = tone
  setContent('phase', text)
}

function showStatus({ name, phase, issues: [issue] }: Overview, isOffline: boolean): void {
  const text = isOffline ? issue!.summary : [phase, issue?.summary ?? []].flat().join(', ')
  showPhase(text, issue ? getIssueTone(issue) : phase === 'running' ? 'good' : 'warn')
  document.title = [issue?.summary ?? [], name, 'Millrace'].flat().join(' · ')
}

function getIssueTone({ severity }: Issue): Tone {
  return severity === 'error' ? 'bad' : 'warn'
}

function showCheckpoints({ checkpoints, clusterSubtasks, time }: Overview): void {
  const rows = checkpoints
    .slice(-MAX_CHECKPOINTS)
    .toReversed()
    .map((checkpoint) => [
      String(checkpoint.id),
      createTime(checkpoint.time),
      formatDuration(checkpoint.duration),
      formatBytes(checkpoint.bytes),
    ])
  setContent(
    'checkpoints',
    createBarChart(checkpoints.map((checkpoint) => checkpoint.duration)),
    clusterSubtasks
      ? createSubtaskTable(clusterSubtasks, time)
      : createTable(['Number', 'Time', 'Took', 'Wrote'], rows, 'None yet.'),
  )
}

function createSubtaskTable(subtasks: readonly ClusterSubtaskView[], now: number): HTMLElement {
  const rows = subtasks.map(({ subtask, isLocal, member = UNKNOWN, checkpoint }) => [
    String(subtask),
    isLocal ? 'this member' : checkpoint?.isFinal ? 'stopped' : member,
    checkpoint ? String(checkpoint.id) : UNKNOWN,
    checkpoint ? formatDuration(now - checkpoint.time) : UNKNOWN,
  ])
  return createTable(['Subtask', 'Member', 'Number', 'Age'], rows, '')
}

function showDeadLetters({ deadLetters, deadLetterCount = 0 }: Overview): void {
  getElement('dead-letters-panel').hidden = deadLetters.length === 0
  setContent(
    'dead-letter-count',
    deadLetterCount > deadLetters.length ? `${deadLetters.length} of ${formatCount(deadLetterCount)}` : '',
  )
  const rows = deadLetters.map(({ time, position, operator, reason, destination }) => [
    createTime(time),
    createCode(position),
    operator,
    reason,
    createCode(destination),
  ])
  setContent('dead-letters', createTable(['Time', 'Position', 'Operator', 'Reason', 'Written to'], rows, ''))
}

function createPartitionTable(partitions: readonly PartitionView[], isPartial: boolean): HTMLElement {
  const furthestBehind = partitions
    .toSorted((a, b) => (b.lag ?? Infinity) - (a.lag ?? Infinity) || 0)
    .slice(0, MAX_PARTITIONS)
  const rows = furthestBehind
    .toSorted(
      (a, b) =>
        Number(a.isRepartition) - Number(b.isRepartition) || a.name.localeCompare(b.name, 'en', { numeric: true }),
    )
    .map((partition) => [
      createCode(partition.name),
      String(partition.subtask),
      formatCount(partition.lag) + (partition.isRepartition && partition.lag ? ' batches' : ''),
      createPartitionBadge(partition),
    ])
  const omittedCount = partitions.length - rows.length
  if (omittedCount > 0) rows.push([`and ${omittedCount} with less lag`])
  return createTable(['Partition', 'Subtask', 'Lag', 'Status'], rows, isPartial ? 'Unknown.' : 'No source is open.')
}

function createPartitionBadge({ lag, caughtUp, paused, error }: PartitionView): HTMLElement {
  if (error !== undefined) return createBadge('unreachable', 'bad')
  if (paused) return createBadge('paused', 'warn')
  if (caughtUp) return createBadge('caught up', 'good')
  return lag === undefined ? createBadge(UNKNOWN, 'neutral') : createBadge('reading', '')
}
