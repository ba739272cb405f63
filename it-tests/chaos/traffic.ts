import { spawn, type ChildProcessByStdio } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import type { Readable, Writable } from 'node:stream'
import { findProgram } from '../services/index.ts'
import { createTopic, produce, readCommitted, withAdmin } from '../support/index.ts'
import { TOPICS, type Event, type History } from './checker.ts'
import { CHANGING_RULE_ID, createRuleChange, INITIAL_ALERT_RULES } from './rule-alerts.ts'
import { SeededRandom } from './seeded-random.ts'
import { PARTITION_ACTIVITY, TimedProducer } from './timed-producer.ts'

export const RULES_AT_START = 3
const PARTITIONS = {
  events: 5,
  rules: 1,
  tallies: 2,
  totals: 2,
  dead: 1,
  'alert-rules': 1,
  alerts: 2,
  orders: PARTITION_ACTIVITY.orders.length,
  payments: PARTITION_ACTIVITY.payments.length,
  priced: 2,
  sums: 1,
  rollups: 1,
  matches: 1,
}
const KEYS = 300
const BUCKETS = 16
const TICK = 500
const EVENTS_PER_TICK = 50
/** Events pause at this backlog. On an overloaded machine it would otherwise grow without bound. */
const MAX_BACKLOG_EVENTS = 3000
/** kcat reads its input a kilobyte at a time, and would sit on short rules. */
const PADDING = ' '.repeat(1024)

// Input may be lost in a broker's restart, since the checker goes by the topic. It must not be repeated.
const WRITING = ['-P', '-K', '\t', '-Xretries=0', '-Xmax.in.flight=1', '-Xmessage.timeout.ms=30000']
const READING = ['-C', '-u', '-o', 'beginning', '-f', '%s\n', '-Xisolation.level=read_committed']
// With -E kcat outlasts a broker's restart.
const PATIENTLY = ['-E', '-m', '60', '-Xreconnect.backoff.max.ms=500', '-Xtopic.metadata.refresh.interval.ms=2000']

type Kcat = ChildProcessByStdio<Writable, Readable, null>

/** One job's topics: a steady flow of input, and readers that follow both ends of the job. */
export class Traffic {
  /** Good records that are committed so far. */
  readonly seen = { events: 0, totals: 0, rollups: 0 }
  readonly timedProducer: TimedProducer
  private readonly random: SeededRandom
  private lastId = 0
  private lastRule = 0
  private readonly clients: Kcat[] = []
  private writers!: { events: Kcat; rules: Kcat; alertRules: Kcat }
  private timer: NodeJS.Timeout | undefined

  constructor(
    private readonly name: string,
    private readonly brokers: string,
    seed: number,
  ) {
    this.random = new SeededRandom(`input ${seed}`)
    this.timedProducer = new TimedProducer(name, brokers, new SeededRandom(`timed input ${seed}`))
  }

  async start(isStateOnly: boolean): Promise<void> {
    const { name, brokers } = this
    await Promise.all(
      TOPICS.map((topic) => createTopic({ name: `${name}-${topic}`, partitions: PARTITIONS[topic], brokers })),
    )
    const rules = Array.from({ length: RULES_AT_START }, () => this.nextRule())
    await produce(`${name}-rules`, rules, { brokers })
    const alertRules = Object.entries(INITIAL_ALERT_RULES).map(([key, rule]) => ({ key, value: JSON.stringify(rule) }))
    await produce(`${name}-alert-rules`, alertRules, { brokers })
    for (const topic of ['events', 'totals', 'rollups'] as const) {
      const { stdout } = await this.kcat(topic, READING)
      createInterface(stdout).on('line', (line) => (this.seen[topic] += Number(line.endsWith('}'))))
    }
    this.writers = {
      events: await this.kcat('events', WRITING),
      rules: await this.kcat('rules', WRITING),
      alertRules: await this.kcat('alert-rules', WRITING),
    }
    this.timer = setInterval(() => this.tick(), TICK)
    if (!isStateOnly) this.timedProducer.start()
  }

  async endInput(): Promise<void> {
    clearInterval(this.timer)
    await this.timedProducer.switchToHeartbeats()
    for (const writer of Object.values(this.writers)) {
      writer.stdin.end()
      await once(writer, 'close')
    }
  }

  async history(): Promise<History> {
    const read = async (topic: string): Promise<unknown[]> => [
      topic,
      await readCommitted(`${this.name}-${topic}`, { brokers: this.brokers }),
    ]
    return { ...Object.fromEntries(await Promise.all(TOPICS.map(read))), late: await this.readLateRecords() }
  }

  async stop(): Promise<void> {
    clearInterval(this.timer)
    for (const client of this.clients) client.kill('SIGKILL')
    await this.timedProducer.stop()
  }

  /** The job creates this topic at its first late record. */
  private async readLateRecords(): Promise<History['late']> {
    const { name, brokers } = this
    const topic = `millrace-${name}-late`
    const topics = await withAdmin(brokers, (admin) => admin.listTopics())
    return topics.includes(topic) ? readCommitted(topic, { brokers }) : []
  }

  private tick(): void {
    const { random, writers, seen } = this
    if (seen.events - seen.totals >= MAX_BACKLOG_EVENTS) return
    const lines = Array.from({ length: EVENTS_PER_TICK }, () => {
      const key = `key-${random.between(1, KEYS)}`
      return `${key}\t${random.oneIn(50) ? '{bad event' : this.nextEvent(key)}\n`
    })
    writers.events.stdin.write(lines.join(''))
    if (random.oneIn(4)) {
      const rule = JSON.stringify(createRuleChange(random.between(1, 10)))
      writers.alertRules.stdin.write(`${CHANGING_RULE_ID}\t${rule}${PADDING}\n`)
    }
    if (!random.oneIn(2)) return
    writers.rules.stdin.write(`rule\t${random.oneIn(5) ? '{bad rule' : this.nextRule()}${PADDING}\n`)
  }

  private nextEvent(key: string): string {
    const [bucket, amount] = [this.random.between(1, BUCKETS), this.random.between(1, 1000)]
    return JSON.stringify({ id: ++this.lastId, key, bucket, amount } satisfies Event)
  }

  private nextRule(): string {
    return JSON.stringify({ version: ++this.lastRule })
  }

  private async kcat(topic: string, role: string[]): Promise<Kcat> {
    const args = ['-b', this.brokers, '-t', `${this.name}-${topic}`, '-q', ...PATIENTLY, ...role]
    const client = spawn(await findProgram('kcat'), args, { stdio: ['pipe', 'pipe', 'ignore'] })
    this.clients.push(client)
    return client
  }
}
