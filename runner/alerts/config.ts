import { parse } from 'node:path'
import { checkTopicName } from '../../connectors/kafka/client/topics.ts'
import type { KafkaSourceOptions } from '../../connectors/kafka/index.ts'
import { getDeadLetterTopic } from '../../connectors/kafka/transactions/names.ts'
import { checkName } from '../../core/graph/checks.ts'
import { toMillis } from '../../core/util/duration.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { checkOneOf } from '../../core/util/options.ts'
import { FORMAT_NAMES, resolveInput, type FormatName, type InputConfig, type InputOptions } from './input.ts'
import { listOutputTopics, STANDARD_OUTPUT } from './outputs.ts'
import { isRuleFilePath, readRuleFile, type RuleEntry } from './rule-file.ts'
import { parseTimeFlag } from './time-flag.ts'

/** The flags of `millrace alerts`, without those of `run`. */
export interface AlertJobOptions extends InputOptions {
  job?: string
  rules?: string
  output?: string[]
  outputFormat?: string
  advanceWhenIdle?: string
  idleTimeout?: string
  startFrom?: string
  deadLetterTopic?: string
}

/** The `params` of the alert job. */
export interface AlertJobConfig {
  readonly name: string
  readonly input: InputConfig
  /** A topic, or the contents of a file. */
  readonly rules: string | { readonly path: string; readonly entries: readonly RuleEntry[] }
  readonly outputs: readonly string[]
  readonly outputFormat: FormatName
  readonly advanceWhenIdleMs: number | undefined
  readonly idleTimeoutMs: number | undefined
  readonly startingOffsets: KafkaSourceOptions<unknown>['startingOffsets']
  /** Undefined if the input is a file. */
  readonly deadLetterTopic: string | undefined
}

export async function resolveAlertJobConfig(options: AlertJobOptions): Promise<AlertJobConfig> {
  const { rules = 'rules', advanceWhenIdle, idleTimeout, startFrom = 'earliest' } = options
  const input = resolveInput(options)
  const outputs = [...new Set(options.output ?? [input.topics ? 'alerts' : STANDARD_OUTPUT])]
  const outputTopics = listOutputTopics(outputs).map((topic) => checkTopicName(topic, 'output'))
  // Two jobs that write to different topics must not fence each other.
  const name = options.job ?? outputTopics[0] ?? `${input.topics?.[0] ?? parse(input.path!).name}-alerts`
  checkName(name, '--job')
  const config: AlertJobConfig = {
    name,
    input,
    rules: isRuleFilePath(rules) ? { path: rules, entries: await readRuleFile(rules) } : checkTopicName(rules, 'rules'),
    outputs,
    outputFormat: checkOneOf(options.outputFormat ?? 'json', FORMAT_NAMES, 'outputFormat'),
    advanceWhenIdleMs: advanceWhenIdle === undefined ? undefined : toMillis(advanceWhenIdle, 'advanceWhenIdle'),
    idleTimeoutMs: idleTimeout === undefined ? undefined : toMillis(idleTimeout, 'idleTimeout'),
    startingOffsets:
      startFrom === 'earliest' || startFrom === 'latest'
        ? startFrom
        : { timestamp: parseTimeFlag(startFrom, 'startFrom') },
    deadLetterTopic:
      input.topics && checkTopicName(options.deadLetterTopic ?? getDeadLetterTopic(name), 'deadLetterTopic'),
  }
  checkDistinctTopics([...new Set(input.topics), config.rules, ...outputTopics, config.deadLetterTopic])
  return config
}

/** Alerts that were written to the input or the rules topic would be read again. */
function checkDistinctTopics(topics: readonly unknown[]): void {
  const repeated = topics.find((topic, index) => typeof topic === 'string' && topics.indexOf(topic) !== index)
  if (repeated === undefined) return
  throw new MillraceError(
    'INVALID_OPTION',
    `The topic '${repeated as string}' is given twice. --input, --rules, --output and --dead-letter-topic must differ`,
  )
}
