import { Option, type Command } from 'commander'
import type { Rule, RuleOptions, WrittenRule } from '../../runner/tools/rules.ts'
import { addCommand, createFlag } from '../flags.ts'
import { createTopicFlags, withKafkaOption, type KafkaFlags } from '../kafka-flags.ts'
import { formatPayload, ListPrinter, printJson, type OutputOptions } from '../output.ts'
import { addBacktestCommand } from './backtest.ts'

type Flags = RuleOptions & KafkaFlags & OutputOptions

const TOPIC_ARGUMENT_HELP = "[topic] is the rules topic, by default 'rules', or the file of a job that has one"

export function addRulesCommands(program: Command): void {
  const parent = program
    .command('rules')
    .description('Set, backtest, list and delete the rules that a job reads from a topic')
  addCommand<Flags>(parent, {
    syntax: 'set [topic] [key] [value]',
    summary: 'Validate a rule, and add or change it',
    details:
      `${TOPIC_ARGUMENT_HELP}. [value] is JSON, or a .json file. An alert rule is validated as millrace alerts would; ` +
      "given the job's file, any value must be what the job accepts",
    flags: createTopicFlags(
      // A variable would apply to every call, whatever its arguments.
      new Option('-f, --file <path>', 'holds the value or, with no [key], alert rules by id; - is standard input'),
      createFlag('--text', 'write the value unchecked'),
    ),
    examples: [
      `rules set high-water '{"groupBy":["id"],"value":"vc","threshold":{"operator":">","value":30}}' --brokers localhost:9092`,
      'rules set high-water high-water.json',
      'rules set --file rules.json',
      `rules set job.ts '*' '{"limit":500}'`,
    ],
    async action(args, flags) {
      const { setRules } = await import('../../runner/tools/rules.ts')
      const rules = await setRules(args, withKafkaOption(flags), (createdTopic) =>
        console.error(`Created the compacted topic '${createdTopic}'`),
      )
      if (!flags.json) return console.error(describeWrittenRules(rules))
      const results = rules.map(({ topic, key, value, parsed }) => ({
        topic,
        key,
        value: tryParseJson(value),
        version: parsed?.version,
      }))
      await printJson(results.length === 1 && args.length > 0 ? results[0] : results)
    },
  })
  addBacktestCommand(parent)
  addCommand<Flags>(parent, {
    syntax: 'list [topic]',
    aliases: ['ls'],
    summary: 'Print the newest rule of each key',
    details: TOPIC_ARGUMENT_HELP,
    flags: createTopicFlags(),
    examples: ['rules list --brokers localhost:9092', 'rules list thresholds --json'],
    async action(args, flags) {
      const { listRules } = await import('../../runner/tools/rules.ts')
      const { topic, rules } = await listRules(args, withKafkaOption(flags))
      rules.sort((a, b) => formatPayload(a.key).localeCompare(formatPayload(b.key), 'en', { numeric: true }))
      if (flags.json) return printJson(rules.map((rule) => ({ ...rule, value: tryParseJson(rule.value) })))
      const printer = new ListPrinter<Rule>(flags, ({ key, value }) => [formatPayload(key), formatPayload(value)])
      await printer.add(rules)
      await printer.end(`'${topic}' holds no rules`)
    },
  })
  addCommand<Flags>(parent, {
    syntax: 'delete [topic] <key>',
    aliases: ['rm'],
    summary: 'Delete a rule, by writing a tombstone',
    details: TOPIC_ARGUMENT_HELP,
    flags: createTopicFlags(),
    examples: ['rules delete sensor-1 --brokers localhost:9092'],
    async action(args, flags) {
      const { deleteRule } = await import('../../runner/tools/rules.ts')
      const { topic, key } = await deleteRule(args, withKafkaOption(flags))
      if (flags.json) await printJson({ topic, key, value: null })
      else console.error(`Deleted ${key} from '${topic}'`)
    },
  })
}

function describeWrittenRules(rules: readonly WrittenRule[]): string {
  if (rules.length === 0) return 'The file holds no rules'
  const { topic, key, value, parsed, isOnlyCheckedAsJson } = rules[0]!
  const change =
    rules.length > 1 ? `${rules.length} rules` : `${key} to ${parsed ? `version ${parsed.version}` : value}`
  const waitingRule = rules.find((rule) => rule.parsed?.waitsForTime)
  const note =
    waitingRule && `${waitingRule.key} notices a wholly silent input only if the job runs with --advance-when-idle`
  const warning =
    isOnlyCheckedAsJson &&
    value.trimStart().startsWith('{') &&
    'It was not validated as an alert rule, which needs a threshold, absentFor or sequence'
  return [`Set ${change} in '${topic}'`, note, warning].filter(Boolean).join('\n')
}

/** Returns `value` unchanged unless it is valid JSON text. */
function tryParseJson(value: unknown): unknown {
  try {
    return typeof value === 'string' ? JSON.parse(value) : value
  } catch {
    return value
  }
}
