import { TopicClient } from '../../connectors/kafka/tools/topic-client.ts'
import { hasCode, MillraceError } from '../../core/util/errors.ts'
import { LATE_DATA_REMEDY } from '../../runtime/time/late-records.ts'
import { withResources } from '../resources.ts'
import type { RunOptions, RunPlan } from '../run-options.ts'
import { runJob } from '../run.ts'
import { resolveAlertJobConfig, type AlertJobConfig, type AlertJobOptions } from './config.ts'
import { listOutputTopics } from './outputs.ts'

/** Runs the job of `millrace alerts`, until its input ends or `stop` aborts. */
export async function runAlertJob(
  alertOptions: AlertJobOptions,
  runOptions: RunOptions,
  stop: AbortSignal,
): Promise<void> {
  const config = await resolveAlertJobConfig(alertOptions)
  await runJob(
    new URL('./job.js', import.meta.url),
    { ...runOptions, params: config },
    { caller: 'command line', stop, beforeStart: (plan) => createMissingTopics(config, plan) },
  ).catch(replaceLateDataRemedy)
}

/** The runtime's remedy for a late record needs code, which this job's user does not have. */
function replaceLateDataRemedy(error: unknown): never {
  if (!hasCode(error, 'BAD_RECORD') || !error.message.includes(LATE_DATA_REMEDY)) throw error
  const remedy = 'raise --max-out-of-orderness. millrace rules backtest prints the value that admits every record'
  throw new MillraceError('BAD_RECORD', error.message.replace(LATE_DATA_REMEDY, remedy))
}

/** Creates the topics that belong to the job. The input is checked first, so that a misspelled one creates nothing. */
async function createMissingTopics(
  { input, rules, outputs, deadLetterTopic }: AlertJobConfig,
  { config, log, stop }: RunPlan,
): Promise<void> {
  const writtenTopics = [...listOutputTopics(outputs), ...(deadLetterTopic === undefined ? [] : [deadLetterTopic])]
  if (typeof rules !== 'string' && writtenTopics.length === 0) return
  await withResources(async (resources) => {
    const client = resources.add(await TopicClient.connect({ settings: config.settings, log, signal: stop }))
    for (const topic of input.topics ?? []) await client.listPartitions(topic)
    if (typeof rules === 'string' && (await client.createCompactedTopic(rules)))
      log.info({ topic: rules }, `Created the compacted topic '${rules}'. Add rules to it with millrace rules set`)
    for (const topic of writtenTopics)
      if (await client.createTopic(topic)) log.info({ topic }, `Created the topic '${topic}'`)
  })
}
