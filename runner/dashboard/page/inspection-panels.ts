import type { InspectionView, StatisticsView } from './api.ts'
import {
  createBadge,
  createCode,
  createElement,
  createNote,
  createTable,
  createTime,
  getElement,
  setContent,
  type Content,
} from './dom.ts'
import { formatCount } from './format.ts'

const MAX_RECORDS = 30

export function showBroadcastState(entries: readonly InspectionView[], search: string): void {
  const sizes = new Map(entries.map(({ step, state, outOf }) => [JSON.stringify([step, state]), outOf ?? 0]))
  const total = [...sizes.values()].reduce((sum, size) => sum + size, 0)
  setContent('rule-count', total > entries.length ? `newest ${entries.length} of ${formatCount(total)}` : '')
  const rows = entries.map(({ state = '', key, value }) => [state, createCode(key), createCode(value)])
  const emptyMessage = search === '' ? 'The job holds no broadcast state.' : 'No entry matches the search.'
  setContent('rules', createTable(['State', 'Key', 'Value'], rows, emptyMessage))
}

export function showOutput(records: readonly InspectionView[]): void {
  const newest = records.toReversed().toSorted((a, b) => b.time! - a.time!)
  const rows = newest.slice(0, MAX_RECORDS).map(({ time, step, value }) => [createTime(time), step, createCode(value)])
  setContent('output', createTable(['Time', 'Sink', 'Record'], rows, 'Nothing has been written yet.'))
}

export function showState(states: readonly InspectionView[], isCluster: boolean): void {
  const rows = states.map(({ step, state, key, value }) => [`${step} · ${state}`, createCode(key), createCode(value)])
  const emptyMessage = isCluster
    ? 'This member holds no state for that key. Another member may.'
    : 'That key has no state.'
  setContent('state', createTable(['State', 'Key', 'Value'], rows, emptyMessage))
}

export function showStatistics(tables: readonly StatisticsView[], isCluster: boolean): void {
  getElement('statistics-panel').hidden = tables.length === 0
  const title = tables.length === 1 ? createStatisticsTitle(tables[0]!) : ['Statistics']
  setContent('statistics-title', ...title, isCluster ? createElement('small', '', 'counted by this member') : '')
  const sections = tables.flatMap((table) => [
    tables.length === 1 ? '' : createElement('h2', '', ...createStatisticsTitle(table)),
    createStatisticsTable(table),
  ])
  setContent('statistics', ...sections)
}

function createStatisticsTitle({ name, scope, rows, rowCount, matchCount, warningCount }: StatisticsView): Content[] {
  const shownCount = rows.length < rowCount ? `${formatCount(rows.length)} of ` : ''
  const counts =
    matchCount < rowCount
      ? `${formatCount(matchCount)} of ${formatCount(rowCount)} match`
      : shownCount + formatCount(rowCount)
  return [
    `${formatHeading(name)} statistics`,
    createElement('small', '', `${counts} in ${scope} `),
    warningCount > 0 ? createBadge(`${formatCount(warningCount)} with a warning`, 'bad') : '',
  ]
}

function createStatisticsTable({ name, columns, rows, rowCount, error }: StatisticsView): HTMLElement {
  if (error !== undefined) return createNote(`Unknown, since collect threw: ${error}`)
  // A text column that is empty in every row is left out.
  const visibleColumns = columns
    .map(([column, type], index) => ({ column, type, index }))
    .filter(({ type, index }) => type === 'counter' || type === 'gauge' || rows.some(([, values]) => values[index]))
  const cells = rows.map(([id, values]) => [
    createCode(id),
    ...visibleColumns.map(({ type, index }) => createStatisticsCell(values[index] ?? null, type === 'warning')),
  ])
  const headings = [name, ...visibleColumns.map(({ column }) => column)].map(formatHeading)
  return createTable(headings, cells, rowCount === 0 ? 'There are none.' : 'No row matches the search.')
}

function createStatisticsCell(value: number | string | null, isWarning: boolean): Content {
  if (typeof value === 'number') return value.toLocaleString('en')
  return isWarning ? createElement('span', 'fault', value ?? '') : createCode(value ?? '')
}

function formatHeading(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll('_', ' ')
}
