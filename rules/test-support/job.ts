import { defineJob, sideOutput, type Job } from 'millrace'
import { iterableSource } from 'millrace/io'
import { evaluateRules, type InvalidRule, type RuleRecord } from 'millrace/rules'

/** From the sources 'records' and 'rules' to the sinks 'alerts', 'late' and 'invalid'. Event time is the field `ts`. */
export function defineRulesJob(maxOutOfOrderness = 0): Job {
  const lateData = sideOutput<any>('late')
  const invalidRules = sideOutput<InvalidRule>('invalid')
  return defineJob('rules', (env) => {
    const rules = env.fromSource('rules', iterableSource<RuleRecord>([]))
    const records = env.fromSource('records', iterableSource<any>([]), { timestamp: ({ ts }) => ts, maxOutOfOrderness })
    const alerts = evaluateRules('evaluate', records, rules, { lateData, invalidRules })
    alerts.print('alerts')
    alerts.getSideOutput(lateData).print('late')
    alerts.getSideOutput(invalidRules).print('invalid')
  })
}
