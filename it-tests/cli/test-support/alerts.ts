import { createTopic, getKafkaBrokers, createUniqueName } from '../../support/index.ts'

export interface AlertsSetup {
  readonly name: string
  readonly topics: Record<'rules' | 'in' | 'dead' | 'out', string>
  readonly env: Record<string, string>
}

/** The topics and the environment of `jobs/alerts.ts`. */
export async function setUpAlerts(brokers = getKafkaBrokers()): Promise<AlertsSetup> {
  const name = createUniqueName('alerts')
  const topics = { rules: `${name}-rules`, in: `${name}-in`, dead: `${name}-dead`, out: `${name}-out` }
  await Promise.all(
    Object.values(topics).map((topic) =>
      createTopic({ brokers, name: topic, partitions: topic === topics.in ? 2 : 1 }),
    ),
  )
  return { name, topics, env: { JOB_NAME: name, MILLRACE_BROKERS: brokers } }
}

export function reading(id: string, vc: number | string): { key: string; value: string } {
  return { key: id, value: JSON.stringify({ id, vc }) }
}
