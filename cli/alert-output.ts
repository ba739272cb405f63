import prettyMs from 'pretty-ms'
import { stringifyJson } from '../core/formats/json/stringify.ts'
import type { Alert, OpenAlert } from '../rules/index.ts'
import type { BacktestSummary } from '../runner/alerts/backtest.ts'
import { escapeControlCharacters } from '../runner/monitor/control-characters.ts'
import { formatTable } from './output.ts'

const MAX_SUMMARY_RULES = 50

export function createAlertRow(alert: OpenAlert & Partial<Alert>): string[] {
  const { time, status, ruleId, group, value, labels, reason } = alert
  return [
    formatTime(time),
    ...(status ? [status.padEnd('resolved'.length)] : []),
    ruleId,
    formatFields(group) || '(all)',
    value === null ? '-' : String(Number(value.toPrecision(10))),
    [formatFields(labels), reason && `(${reason})`].filter(Boolean).join(' '),
  ]
}

export function formatBacktestSummary(summary: BacktestSummary): string {
  const { records, from, to, recordsOutOfRange, lateRecords, futureRecords, badRecords } = summary
  const rules = summary.rules.toSorted((a, b) => b.fired - a.fired || (b.errors ?? 0) - (a.errors ?? 0))
  const shownRules = rules.slice(0, MAX_SUMMARY_RULES)
  const rows = shownRules.map(({ ruleId, matches, errors, fired, resolved, open }) => [
    ruleId,
    ...[matches, errors, fired, resolved, open].map((count) => (count === undefined ? '?' : formatCount(count))),
  ])
  const delay = prettyMs(Math.ceil(summary.maxOutOfOrdernessMs), { separateMilliseconds: true }).replaceAll(' ', '')
  const notes = [
    rules.length > shownRules.length && `--json lists all ${formatCount(rules.length)} rules`,
    `Evaluated ${countRecords(records)}${from === undefined ? '' : ` from ${formatTime(from)} to ${formatTime(to!)}`}`,
    records === 0 &&
      recordsOutOfRange > 0 &&
      `${countRecords(recordsOutOfRange)} had a timestamp outside --from and --to`,
    lateRecords > 0 &&
      `Skipped ${countRecords(lateRecords)} that came late. --max-out-of-orderness ${delay} admits all`,
    lateRecords === 0 &&
      summary.exceedsOutOfOrderness &&
      `Records were up to ${delay} out of order. Without --max-out-of-orderness ${delay}, a live job may find them late`,
    futureRecords > 0 &&
      `Skipped ${countRecords(futureRecords)} with a timestamp in the future. Check --timestamp-unit`,
    badRecords > 0 && `Skipped ${countRecords(badRecords)} that could not be read, starting with:`,
    ...summary.badRecordExamples.map((example) => `  ${example}`),
    ...shownRules.map(({ ruleId, lastError }) => lastError && `The last error of '${ruleId}': ${lastError}`),
  ]
  const lines = notes.flatMap((note) => (note ? escapeControlCharacters(note) : []))
  return `\n${formatTable([['Rule', 'Matches', 'Errors', 'Fired', 'Resolved', 'Open'], ...rows])}${lines.join('\n')}`
}

export function formatCount(count: number): string {
  return count.toLocaleString('en')
}

function countRecords(count: number): string {
  return `${formatCount(count)} ${count === 1 ? 'record' : 'records'}`
}

function formatTime(time: number): string {
  const date = new Date(time)
  return Number.isNaN(date.getTime()) ? String(time) : date.toISOString()
}

function formatFields(fields: object): string {
  return Object.entries(fields as Record<string, unknown>)
    .map(([name, value]) => `${name}=${typeof value === 'string' ? value : stringifyJson(value)}`)
    .join(' ')
}
