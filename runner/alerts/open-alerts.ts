import { parseJson } from '../../core/formats/json/parse.ts'
import { hasCode, MillraceError } from '../../core/util/errors.ts'
import { checkPositiveInteger } from '../../core/util/options.ts'
import { createOpenAlertReader, type Alert, type OpenAlert, type RuleDefinition } from '../../rules/index.ts'
import type { StoredRecord } from '../../connectors/kafka/tools/topic-client.ts'
import type { CheckpointView } from '../../state/checkpoint-store/committed.ts'
import { KEY_GROUPS } from '../../state/key-groups.ts'
import { decodeGroup, decodePart } from '../../state/keyed/read-state.ts'
import type { OperatorSchema } from '../../state/snapshot.ts'
import { withCommitted, type CommittedSource } from '../committed.ts'
import { getConnectorSettings } from '../settings.ts'
import { withTopicClient } from '../tools/topics.ts'
import { getAlertKey } from './outputs.ts'

/** Alerts are visited in sorted batches of about this size, so that memory does not grow with their number. */
const BATCH_SIZE = 10_000
const SEQUENCE_VERSION_PREFIX = 'seq-'

export interface OpenAlertOptions extends CommittedSource {
  rule?: string
  limit?: number
  /** A topic of JSON alerts to read, in place of a checkpoint. */
  output?: string
}

type AlertVisitor = (alerts: OpenAlert[]) => Promise<boolean>

/** Calls `visit` with the open alerts of every `evaluateRules` operator of a job, in batches. */
export async function listOpenAlerts(
  options: OpenAlertOptions,
  visit: (alerts: OpenAlert[]) => Promise<void>,
): Promise<void> {
  const { rule, limit, output } = options
  let remainingCount = limit === undefined ? Infinity : checkPositiveInteger(limit, 'limit')
  let batch: OpenAlert[] = []
  const flush = async (): Promise<void> => {
    const alerts = batch.sort((a, b) => a.ruleId.localeCompare(b.ruleId) || a.time - b.time).slice(0, remainingCount)
    batch = []
    remainingCount -= alerts.length
    await visit(alerts)
  }
  const add: AlertVisitor = async (alerts) => {
    batch = batch.concat(rule === undefined ? alerts : alerts.filter(({ ruleId }) => ruleId === rule))
    if (batch.length >= BATCH_SIZE) await flush()
    return remainingCount > 0
  }
  if (output === undefined) await scanCheckpoint(options, add).catch(addTopicRemedy)
  else await add(await readOutputTopic(output, options))
  await flush()
}

/** If a running job deletes the checkpoint meanwhile, the key groups that are left come from a newer one. */
async function scanCheckpoint(source: CommittedSource, visit: AlertVisitor): Promise<void> {
  let group = 0
  await withCommitted(source, async (view) => {
    const readers = listRuleOperators(view).map((operator) => ({
      operator,
      readAlerts: createOpenAlertReader(readRules(view, operator)),
    }))
    for (; group < KEY_GROUPS; group++) {
      const { rows } = await view.readGroup(group)
      const alerts = readers.flatMap(({ operator, readAlerts }) =>
        [...decodeGroup(operator, rows)].flatMap(([key, states]) => readAlerts(key, states)),
      )
      if (!(await visit(alerts))) return
    }
  })
}

function listRuleOperators({ info, saved: { operators } }: CheckpointView): OperatorSchema[] {
  const found = operators.filter(({ keyed, states }) => keyed && states.some(({ name }) => name === 'openAlertCounts'))
  if (found.length > 0 || !info.hasState) return found
  throw new MillraceError(
    'INVALID_OPTION',
    `The job '${info.job}' is not one of millrace alerts, and does not use evaluateRules`,
  )
}

function readRules({ saved }: CheckpointView, operator: OperatorSchema): Map<string, RuleDefinition> {
  const part = saved.parts.find(({ operatorId, name }) => operatorId === operator.id && name === 'rules')
  return part ? (decodePart(part, operator) as Map<string, RuleDefinition>) : new Map()
}

function addTopicRemedy(error: unknown): never {
  if (!hasCode(error, 'NOT_FOUND')) throw error
  throw new MillraceError('NOT_FOUND', `${error.message}. With no access to the checkpoints, pass --output TOPIC`)
}

/** Only the transitions that the topic has retained are known. A `value` is that at which the alert fired. */
function readOutputTopic(topic: string, options: OpenAlertOptions): Promise<OpenAlert[]> {
  return withTopicClient({ settings: getConnectorSettings(options) }, async (client) => {
    const openAlerts = new Map<string, OpenAlert>()
    for await (const records of client.read(await client.listPartitions(topic))) {
      for (const { status, ...alert } of records.map(parseAlert)) {
        if (status === 'resolved') openAlerts.delete(getAlertKey(alert))
        else if (!alert.ruleVersion.startsWith(SEQUENCE_VERSION_PREFIX)) openAlerts.set(getAlertKey(alert), alert)
      }
    }
    return [...openAlerts.values()]
  })
}

function parseAlert({ topic, partition, offset, value }: StoredRecord): Alert {
  try {
    const alert = parseJson(value!, 0, value!.length) as Alert
    if (typeof alert.ruleId === 'string' && typeof alert.ruleVersion === 'string' && alert.group && alert.labels)
      return alert
  } catch {
    // Reported below, with the position.
  }
  throw new MillraceError(
    'BAD_RECORD',
    `The record at ${topic}-${partition}, offset ${offset} is not an alert in JSON. Check the topic`,
  )
}
