import { existsSync } from 'node:fs'
import type { StoredRecord, TopicClient } from '../../connectors/kafka/tools/topic-client.ts'
import { getMarkerTopic } from '../../connectors/kafka/transactions/names.ts'
import { FormatNotReady, hasCode, getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { json } from '../../core/formats/index.ts'
import { stringifyJson } from '../../core/formats/json/stringify.ts'
import type { Format } from '../../core/spi/format.ts'
import { DECODING_ERROR_FIELD } from '../../rules/definition/rule-format.ts'
import { parseRule, type ParsedRule } from '../../rules/index.ts'
import {
  parseJsonDocument,
  readJsonFile,
  isAlertRuleSet,
  listValidRules,
  resemblesAlertRule,
  validateRule,
} from '../alerts/rule-file.ts'
import { isJobFile } from '../loading/load-job.ts'
import {
  resolveTopic,
  toPayload,
  withTopicClient,
  type ResolvedTopic,
  type Payload,
  type TopicOptions,
  type TopicRole,
} from './topics.ts'

export interface RuleOptions extends TopicOptions {
  text?: boolean
  file?: string
}

export interface Rule {
  readonly key: Payload
  readonly value: Payload
  readonly time: Date
}

const RULES: TopicRole = {
  name: 'rules',
  listTopics: ({ topic }, node) =>
    node.feedsBroadcast ? [topic].flat().filter((name) => typeof name === 'string') : [],
}

/** A rule as it was written. */
export interface WrittenRule {
  readonly topic: string
  readonly key: string
  readonly value: string
  /** Set for an alert rule. */
  readonly parsed: ParsedRule | undefined
  /** Whether nothing is known of the job that reads it, and it does not resemble an alert rule. */
  readonly isOnlyCheckedAsJson: boolean
}

/**
 * Validates rules and writes them, unless one is invalid. `args` is `[topic] key value`; with `options.file` it is `[topic] key`,
 * or `[topic]` for a file of alert rules by id. Calls `onTopicCreated` if the topic did not exist.
 */
export async function setRules(
  args: string[],
  options: RuleOptions,
  onTopicCreated: (topic: string) => void,
): Promise<WrittenRule[]> {
  const [resolvedTopic, entries] = await readEntries(args, options)
  const { topic, format } = resolvedTopic
  let expectsAlertRules = format && isRuleFormat(format)
  const validate = (): WrittenRule[] =>
    entries.map(({ key, value }) => {
      const parsed = options.text ? undefined : checkAlertRule(key, value, expectsAlertRules)
      return { topic, key, value, parsed, isOnlyCheckedAsJson: !options.text && !format && !parsed }
    })
  if (!options.text) for (const { value } of entries) await checkValue(value, resolvedTopic)
  let rules = validate()
  await withTopicClient(resolvedTopic, async (client) => {
    if (await ensureTopic(client, resolvedTopic)) onTopicCreated(topic)
    const currentRules = await readCurrentRules(client, topic)
    if (expectsAlertRules === undefined && rules.some(({ parsed }) => !parsed) && currentRules.some(isAlertRule)) {
      expectsAlertRules = true
      rules = validate()
    }
    const partitions = getRulePartitions(currentRules)
    await client.write(rules.map(({ key, value }) => ({ topic, partition: partitions.get(key), key, value })))
  })
  return rules
}

async function readEntries(
  args: string[],
  options: RuleOptions,
): Promise<[ResolvedTopic, { key: string; value: string }[]]> {
  const { file } = options
  if (file === undefined && args.length < 2)
    throw new MillraceError(
      'INVALID_OPTION',
      `An argument is missing: ${args.length === 0 ? '<key> ' : ''}<value>, or --file`,
    )
  if (file !== undefined && args.length > 2)
    throw new MillraceError('INVALID_OPTION', 'The rule is given twice: as <value>, and by --file')
  if (file === undefined) {
    const [resolvedTopic, [key, text]] = await splitArguments(args, 2, options)
    // A file's name is not JSON, so it cannot be meant as the value.
    const isPath = !options.text && /^[^"{[].*\.json$/i.test(text!)
    return [resolvedTopic, [{ key: key!, value: isPath ? stringifyJson(await readJsonFile(text!)) : text! }]]
  }
  const document = await readJsonFile(file)
  const hasKey = args.length === 2 || (args.length === 1 && !isAlertRuleSet(document))
  const [resolvedTopic, [key]] = await splitArguments(args, hasKey ? 1 : 0, options)
  const entries = hasKey ? [{ key: key!, value: document }] : listValidRules(document, file)
  return [resolvedTopic, entries.map((entry) => ({ key: entry.key, value: stringifyJson(entry.value) }))]
}

/**
 * Validates `text` as an alert rule if the topic `isExpected` to hold such rules or, where that is unknown, if it
 * resembles one. Any other value is for a job with its own kind of rules.
 */
function checkAlertRule(key: string, text: string, isExpected: boolean | undefined): ParsedRule | undefined {
  if (isExpected === false) return undefined
  const value = parseJsonDocument(Buffer.from(text), 'The rule')
  return isExpected || resemblesAlertRule(value) ? validateRule(key, value) : undefined
}

function isAlertRule({ value }: StoredRecord): boolean {
  try {
    parseRule(parseJsonDocument(value!, 'The rule'))
    return true
  } catch {
    return false
  }
}

/** `ruleFormat` is the only format that decodes invalid JSON to this field. */
function isRuleFormat(format: Format<unknown>): boolean {
  try {
    const decoded = format.decode(Buffer.from('{'), 0, 1, { topic: '', part: 'value', headers: () => ({}) })
    return Object.hasOwn(decoded as object, DECODING_ERROR_FIELD)
  } catch {
    return false
  }
}

/** Writes a tombstone for a rule. `args` is `[topic] key`. */
export async function deleteRule(args: string[], options: RuleOptions): Promise<{ topic: string; key: string }> {
  const [resolvedTopic, ruleArguments] = await splitArguments(args, 1, options)
  const [key] = ruleArguments as [string]
  const { topic } = resolvedTopic
  await withTopicClient(resolvedTopic, async (client) => {
    const partition = getRulePartitions(await readCurrentRules(client, topic)).get(key)
    if (partition === undefined) {
      throw new MillraceError('NOT_FOUND', `'${topic}' has no rule ${key}. millrace rules list shows them all`)
    }
    await client.write([{ topic, partition, key, value: null }])
  })
  return { topic, key }
}

/** Returns the current rules, unsorted. `args` is `[topic]`. */
export async function listRules(args: string[], options: RuleOptions): Promise<{ topic: string; rules: Rule[] }> {
  const [resolvedTopic] = await splitArguments(args, 0, options)
  const records = await withTopicClient(resolvedTopic, (client) => readCurrentRules(client, resolvedTopic.topic))
  const rules = records.map(({ key, value, timestamp }) => ({
    key: toPayload(key),
    value: toPayload(value),
    time: new Date(timestamp),
  }))
  return { topic: resolvedTopic.topic, rules }
}

/** Splits `args` into the optional topic or job file, and the `count` arguments that follow it. */
async function splitArguments(args: string[], count: number, options: RuleOptions): Promise<[ResolvedTopic, string[]]> {
  if (args.length === count && count > 0 && isJobFile(args[0]!) && existsSync(args[0]!)) {
    throw new MillraceError('INVALID_OPTION', `An argument is missing: ${args[0]} is a file, and not a rule's key`)
  }
  const topicOrJob = args.length > count ? args[0]! : (options.topic ?? 'rules')
  return [await resolveTopic(topicOrJob, RULES, options), args.slice(args.length - count)]
}

/** A rule that does not decode would stop the job, and stop it again at every restart. */
async function checkValue(value: string, resolvedTopic: ResolvedTopic): Promise<void> {
  const { topic, format } = resolvedTopic
  const bytes = Buffer.from(value)
  try {
    ;(format ?? json()).decode(bytes, 0, bytes.length, { topic, part: 'value', headers: () => ({}) })
  } catch (error) {
    if (error instanceof FormatNotReady) return error.ready.then(() => checkValue(value, resolvedTopic))
    const problem = format ? `The job would refuse the rule ${value}` : `The rule ${value} is not JSON`
    const remedy = format
      ? `Give a value that its format accepts, in single quotes, as in '{"limit":5}' or '"high"'`
      : `Put JSON in single quotes, as in '{"limit":5}' or '"high"', or add --text to write it as it is`
    throw new MillraceError('INVALID_OPTION', `${problem} (${getErrorMessage(error)}). ${remedy}`)
  }
}

/**
 * Creates the topic if it is missing, and returns whether it did. Rejects a job's name, which other commands accept in
 * this position: no job would read a new topic of that name.
 */
async function ensureTopic(client: TopicClient, { topic, format }: ResolvedTopic): Promise<boolean> {
  if (!format && !(await hasTopic(client, topic)) && (await hasTopic(client, getMarkerTopic(topic)))) {
    throw new MillraceError('NOT_FOUND', `'${topic}' is a job, and not a topic. Name its file, or its rules topic`)
  }
  return client.createCompactedTopic(topic)
}

function hasTopic(client: TopicClient, topic: string): Promise<boolean> {
  return client.listPartitions(topic).then(
    () => true,
    (error: unknown) => (hasCode(error, 'NOT_FOUND') ? false : Promise.reject(error)),
  )
}

/**
 * Returns the partition that holds each key. Another client may use another partitioner, and changes are ordered only
 * within one partition.
 */
function getRulePartitions(records: readonly StoredRecord[]): Map<Payload, number> {
  return new Map(records.map(({ key, partition }) => [toPayload(key), partition]))
}

/** The newest record of each key that has not been deleted, among those that `accept` returns true for. */
export async function readCurrentRules(
  client: TopicClient,
  topic: string,
  accept: (record: StoredRecord) => boolean = () => true,
): Promise<StoredRecord[]> {
  const newest = new Map<string | undefined, StoredRecord>()
  for await (const records of client.read(await client.listPartitions(topic))) {
    for (const record of records.filter(accept)) {
      const key = record.key?.toString('latin1')
      const other = newest.get(key)
      if (!other || other.partition === record.partition || other.timestamp <= record.timestamp) newest.set(key, record)
    }
  }
  return [...newest.values()].filter(({ value }) => value !== null)
}
