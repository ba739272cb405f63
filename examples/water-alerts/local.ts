// The alert job on bundled input, with no services.
import { defineJob } from 'millrace'
import { script } from '../script.ts'
import { alertsOf, type Reading, type Rule } from './alerts.ts'

export default defineJob('water-alerts', (env) => {
  const input = script<{ rules: Rule; readings: Reading }>([
    ['rules', { key: null, value: 30 }],
    ['readings', { id: 'ws1', ts: 1, vc: 10 }],
    ['readings', { id: 'ws1', ts: 2, vc: 40 }],
    ['readings', { id: 'ws1', ts: 3, vc: 50 }],
    ['rules', { key: null, value: 8 }],
    ['readings', { id: 'ws1', ts: 4, vc: 10 }],
  ])
  alertsOf(env.fromSource('readings', input('readings')), env.fromSource('rules', input('rules'))).print('alerts')
})
