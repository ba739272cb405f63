import { defineJob } from 'millrace'
import { kafkaRecordSource } from 'millrace/kafka'
import { evaluateRules, ruleFormat } from 'millrace/rules'
import { createReadingSource, createSink, EVENT_TIME, settings } from './topics.ts'

/** What it computes depends only on the rules topic. */
export default defineJob(settings.name, (env) => {
  const rules = env.fromSource('rules', kafkaRecordSource({ topic: settings.rules, format: ruleFormat() }))
  const readings = env.fromSource('readings', createReadingSource(), EVENT_TIME)
  evaluateRules('evaluate', readings, rules).sinkTo(
    'alerts',
    createSink((alert) => alert.group.id as string),
  )
})
