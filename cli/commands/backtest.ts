import type { Command } from 'commander'
import { stringifyJson } from '../../core/formats/json/stringify.ts'
import { eraseStatusLine, showStatusLine } from '../../core/util/standard-output.ts'
import type { Alert } from '../../rules/index.ts'
import type { BacktestListener, BacktestOptions } from '../../runner/alerts/backtest.ts'
import { createInputFlags } from '../alert-flags.ts'
import { addCommand, createFlag, createJsonFlag } from '../flags.ts'
import { createKafkaFlags, withKafkaOption, type KafkaFlags } from '../kafka-flags.ts'
import { formatTable, print, type OutputOptions } from '../output.ts'

type Flags = BacktestOptions & KafkaFlags & OutputOptions

/** Sets the width of the column of rule ids before the first alert. */
const EMPTY_ALERT = { ruleVersion: '', status: 'firing', group: {}, time: 0, value: null, labels: {} } as const
/** Without a terminal, every report is a line of its own. */
const REPORTS_PER_PROGRESS_LINE = 5

export function addBacktestCommand(parent: Command): void {
  addCommand<Flags>(parent, {
    syntax: 'backtest [rule]',
    summary: 'Print the alerts that rules would give on recorded input, and a summary',
    details:
      '[rule] is JSON, a .json file with one rule or with rules by id, or the id of a rule in --rules. Without it, all ' +
      'of --rules are tested. Nothing is written to Kafka',
    flags: {
      Input: createInputFlags(),
      Options: [
        createFlag('--from <time>', 'the start of the range of event time: 2026-01-31T12:00Z, or 2h for two hours ago'),
        createFlag('--to <time>', 'its exclusive end; default the end of the input'),
        createFlag('--rules <topic|file>', "where the rules are; default the topic 'rules'"),
        createJsonFlag(),
      ],
      Kafka: createKafkaFlags(),
    },
    examples: [
      'rules backtest high-water.json --input readings --timestamp ts --from 7d --brokers localhost:9092',
      `rules backtest '{"groupBy":["id"],"absentFor":"10m"}' --input readings.jsonl --timestamp ts`,
    ],
    action: ([rule], flags) => printBacktest(rule, flags),
  })
}

async function printBacktest(rule: string | undefined, flags: Flags): Promise<void> {
  const { runBacktest } = await import('../../runner/alerts/backtest.ts')
  const { createAlertRow, formatBacktestSummary, formatCount } = await import('../alert-output.ts')
  const columnWidths: number[] = []
  let printedCount = 0
  let reportCount = 0
  // One row at a time, so that the padding does not depend on how the alerts are batched.
  const formatAlert = (alert: Alert): string => formatTable([createAlertRow(alert)], columnWidths)
  const listener: BacktestListener = {
    onStart(ruleIds) {
      for (const ruleId of ruleIds) formatAlert({ ...EMPTY_ALERT, ruleId })
    },
    onAlerts(alerts) {
      if (!flags.json) return print(alerts.map(formatAlert).join(''))
      return print(
        alerts.map((alert) => `${printedCount++ === 0 ? '{"alerts":[' : ','}\n${stringifyJson(alert)}`).join(''),
      )
    },
    onProgress({ fraction, recordCount, alertCount }) {
      const counts = `${formatCount(recordCount)} records · ${formatCount(alertCount)} alerts`
      const line = fraction === undefined ? counts : `${Math.floor(fraction * 100)}% · ${counts}`
      if (process.stderr.isTTY) showStatusLine(line)
      else if (reportCount++ % REPORTS_PER_PROGRESS_LINE === 0) console.error(line)
    },
  }
  const summary = await runBacktest(rule, withKafkaOption(flags), listener).finally(eraseStatusLine)
  if (flags.json) await print(`${printedCount === 0 ? '{"alerts":[' : '\n'}],\n"summary":${stringifyJson(summary)}}\n`)
  else console.error(formatBacktestSummary(summary))
}
