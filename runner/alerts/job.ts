// The job of `millrace alerts`. Every thread loads this module by its URL, and gets the configuration as `params`.
import { kafkaRecordSource } from '../../connectors/kafka/index.ts'
import { defineJob, type Job } from '../../core/api/job.ts'
import { evaluateRules, ruleFormat, type RuleRecord } from '../../rules/index.ts'
import type { Source } from '../../core/spi/source.ts'
import type { AlertJobConfig } from './config.ts'
import { createInputFormat, createInputSource, getEventTimeOptions } from './input.ts'
import { createAlertEncoding } from './output-formats.ts'
import { addOutputs } from './outputs.ts'
import { ruleListSource } from './rule-list-source.ts'

const job = defineJob<AlertJobConfig>('alerts', (env) => {
  const { input, rules, outputs, outputFormat, startingOffsets, deadLetterTopic, advanceWhenIdleMs, idleTimeoutMs } =
    env.params
  const ruleSource: Source<RuleRecord> =
    typeof rules === 'string'
      ? kafkaRecordSource({ topic: rules, format: ruleFormat() })
      : ruleListSource(rules.entries, `File ${rules.path}`)
  const ruleStream = env.fromSource('rules', ruleSource)
  const records = env.fromSource(
    'input',
    createInputSource(input, { format: createInputFormat(input), startingOffsets, deadLetterTopic }),
    { ...getEventTimeOptions(input), advanceWhenIdle: advanceWhenIdleMs, idleTimeout: idleTimeoutMs },
  )
  const warnsOfSilence = input.topics !== undefined && advanceWhenIdleMs === undefined
  const alerts = evaluateRules('alerts', records, ruleStream, { warnsOfSilence })
  addOutputs(alerts, outputs, createAlertEncoding(outputFormat, input.registry))
})

export default { ...job, getName: (params) => params.name as string } satisfies Job
