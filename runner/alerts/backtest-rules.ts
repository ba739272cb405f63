import type { StoredRecord } from '../../connectors/kafka/tools/topic-client.ts'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { warningLogger } from '../monitor/text-logger.ts'
import { getConnectorSettings, type KafkaOptions } from '../settings.ts'
import { readCurrentRules } from '../tools/rules.ts'
import { withTopicClient } from '../tools/topics.ts'
import {
  isRuleFilePath,
  listValidRules,
  parseJsonDocument,
  readRuleFile,
  validateRule,
  type RuleEntry,
} from './rule-file.ts'

interface RuleSelection extends KafkaOptions {
  /** A topic or a file. */
  rules?: string
}

/**
 * `argument` is JSON, a file, or the id of a rule in `options.rules`. Without it, all rules of `options.rules` are
 * returned. An id also selects the rules that override it, since they change its alerts.
 */
export async function resolveBacktestRules(argument: string | undefined, options: RuleSelection): Promise<RuleEntry[]> {
  if (argument?.trimStart().startsWith('{')) return listValidRules(parseJsonDocument(Buffer.from(argument), 'The rule'))
  if (argument !== undefined && (argument === '-' || isRuleFilePath(argument))) return readRuleFile(argument)
  const { rules: location = 'rules' } = options
  const rules = isRuleFilePath(location) ? await readRuleFile(location) : await readRuleTopic(location, options)
  const selected = argument === undefined ? rules : selectWithOverrides(rules, argument)
  if (selected.length > 0) return selected
  const subject = argument === undefined ? 'no valid rule' : `no valid rule '${argument}'`
  throw new MillraceError('NOT_FOUND', `'${location}' has ${subject}. Give a rule as JSON, a file or an id`)
}

/** As in the job, an invalid record leaves the previous version of its rule in force. */
async function readRuleTopic(topic: string, options: KafkaOptions): Promise<RuleEntry[]> {
  const errorsById = new Map<string, string>()
  const isApplied = ({ key, value }: StoredRecord): boolean => {
    if (key === null) return false
    const id = key.toString()
    errorsById.delete(id)
    try {
      if (value !== null) decodeRule(id, value)
      return true
    } catch (error) {
      errorsById.set(id, getErrorMessage(error))
      return false
    }
  }
  const records = await withTopicClient({ settings: getConnectorSettings(options) }, (client) =>
    readCurrentRules(client, topic, isApplied),
  )
  for (const error of errorsById.values()) warningLogger.warn({}, `${error}. That record is ignored, as in the job`)
  return records
    .map(({ key, value }) => ({ key: key!.toString(), value: decodeRule(key!.toString(), value!) }))
    .filter(({ value }) => value !== null)
}

/** Returns `null` for a deletion. Throws if the rule is invalid. */
function decodeRule(id: string, bytes: Buffer): unknown {
  const rule = parseJsonDocument(bytes, `The rule '${id}'`)
  if (rule !== null) validateRule(id, rule)
  return rule
}

function selectWithOverrides(rules: readonly RuleEntry[], id: string): RuleEntry[] {
  const rulesByOverriddenId = Map.groupBy(rules, ({ value }) => (value as { overrides?: string }).overrides)
  const selected = new Set(rules.filter(({ key }) => key === id))
  for (const { key } of selected) for (const rule of rulesByOverriddenId.get(key) ?? []) selected.add(rule)
  return [...selected]
}
