import type { Rule } from '../../rules/index.ts'
import type { JobSpec } from '../jobs/settings.ts'
import { THRESHOLD } from './dataset.ts'

/** A record of the rules topic, with its value as JSON text. */
export interface RuleText {
  key: string
  value: string
}

/** Returns the rules of the job `rules`. The driver's `RuleAnswers` has the same. */
export function listAlertRules({ rule, size, slide, devicesPerRule = 1 }: JobSpec): RuleText[] {
  if (rule === 'window') {
    const threshold = { operator: '>', value: 600, resolveValue: 550 } as const
    return [createThresholdRule('high', THRESHOLD, { aggregate: 'avg', window: size, resolution: slide, threshold })]
  }
  if (rule !== 'devices') return [createThresholdRule('high', rule === 'change' ? -1 : THRESHOLD)]
  return Array.from({ length: size! }, (_, index) => {
    const id = Array.from({ length: devicesPerRule }, (_, offset) => `s${index * devicesPerRule + offset}`)
    return createThresholdRule(`devices-${index}`, THRESHOLD, { match: { id } })
  })
}

export function createThresholdRule(key: string, value: number, fields: Rule = {}): RuleText {
  const rule: Rule = { groupBy: ['id'], value: 'vc', threshold: { operator: '>', value }, ...fields }
  return { key, value: JSON.stringify(rule) }
}
