import { setTimeout as sleep } from 'node:timers/promises'
import { waitFor } from '../support/index.ts'
import type { Broker } from './broker.ts'
import type { Database } from './database.ts'
import type { SeededRandom } from './seeded-random.ts'
import type { JobProcessGroup, DeploymentLayout } from './job-process-group.ts'
import type { RedisPair } from './redis-pair.ts'
import type { Traffic } from './traffic.ts'

export const MODES = ['single', 'cluster', 'mixed'] as const
/** A mixed job may move between one process and a cluster at each rescale. */
export type Mode = (typeof MODES)[number]

const MAX_MEMBERS = 3
const HOUR_MS = 3_600_000
/** Well over the default `idleTimeout` of 5 s. */
const LONG_FAULT_RANGE_MS = [8000, 13_000] as const

export interface FaultContext {
  name: string
  mode: Mode
  random: SeededRandom
  processGroup: JobProcessGroup
  broker: Broker
  redis: RedisPair | undefined
  database: Database | undefined
  traffic: Traffic
  /** Waits until the job has committed output for all events sent so far. */
  expectProgress: () => Promise<void>
}

interface Fault {
  /** How often it is chosen, relative to the others. */
  weight: number
  applies?: (context: FaultContext) => boolean
  inject: (context: FaultContext) => Promise<unknown>
}

const isSingle = ({ processGroup }: FaultContext): boolean => !processGroup.layout.isCluster
const usesRedis = ({ redis }: FaultContext): boolean => redis !== undefined
const usesPostgres = ({ database }: FaultContext): boolean => database !== undefined

export const FAULTS = {
  kill: { weight: 20, inject: ({ processGroup, random }) => random.pick(processGroup.running).kill() },
  'clean stop': { weight: 4, inject: ({ processGroup, random }) => random.pick(processGroup.running).kill('SIGTERM') },
  freeze: { weight: 10, inject: (context) => whileFrozen(context, () => sleep(context.processGroup.expiryDelayMs)) },
  'freeze and replace': {
    weight: 10,
    applies: isSingle,
    inject: (context) => whileFrozen(context, () => takeOver(context)),
  },
  'second copy': { weight: 8, applies: isSingle, inject: takeOver },
  join: {
    weight: 10,
    applies: ({ processGroup: { layout } }) => layout.isCluster && layout.size < MAX_MEMBERS,
    async inject({ processGroup }) {
      processGroup.layout.size++
      processGroup.add()
    },
  },
  leave: {
    weight: 10,
    applies: ({ processGroup }) => processGroup.layout.size > 1,
    inject({ processGroup, random }) {
      processGroup.layout.size--
      return random.pick(processGroup.running).kill('SIGTERM')
    },
  },
  rescale: {
    weight: 10,
    async inject({ processGroup, random, mode }) {
      await processGroup.stopAll(random.pick(['SIGKILL', 'SIGTERM'] as const))
      processGroup.layout = chooseLayout(mode, random, processGroup.layout.parallelism)
    },
  },
  'cut connections': {
    weight: 10,
    inject({ broker, name, random }) {
      const side = random.pick(['request', 'reply'])
      return broker.injectLinkFault(name, random.between(600, 2000), (direction) =>
        direction === side ? 'cut' : 'pass',
      )
    },
  },
  'lose replies': {
    weight: 8,
    inject: ({ broker, name, random }) =>
      broker.injectLinkFault(name, random.between(600, 2000), (direction) => (direction === 'reply' ? 'drop' : 'pass')),
  },
  'delay requests': {
    weight: 8,
    inject({ broker, name, random, processGroup }) {
      // The longest outlast the request timeout, and so reach the broker after their own retries.
      const delay = random.pick([100, 1000, processGroup.expiryDelayMs])
      return broker.injectLinkFault(name, 1200, (direction) =>
        direction === 'request' ? sleep(delay, 'pass' as const) : 'pass',
      )
    },
  },
  'unreachable broker': {
    weight: 8,
    inject({ broker, name, random }) {
      const unreachableId = random.between(1, broker.kafka.proxies.length)
      const action = random.pick(['cut', 'drop'] as const)
      const durationMs = random.between(...LONG_FAULT_RANGE_MS)
      return broker.injectLinkFault(name, durationMs, (_, brokerId) => (brokerId === unreachableId ? action : 'pass'))
    },
  },
  'upstream transaction': {
    weight: 8,
    inject({ broker, traffic, random }) {
      const [partition, durationMs] = [random.between(0, 1), random.between(...LONG_FAULT_RANGE_MS)]
      const outcome = random.pick(['commit', 'abort'] as const)
      return broker.whileUp(() => traffic.timedProducer.holdTransaction(partition, durationMs, outcome))
    },
  },
  quota: {
    weight: 6,
    inject({ broker, name, random, processGroup }) {
      return broker.withQuota(name, random.pick([2048, 4096]), async () => {
        await sleep(random.between(2000, 4000))
        // A recovery reads the marker topic, with fetches that are throttled too.
        if (random.oneIn(2)) await processGroup.stopAll('SIGKILL')
        processGroup.supervise()
        await sleep(3000)
      })
    },
  },
  'clock step': {
    weight: 8,
    async inject({ processGroup, random, expectProgress }) {
      // The first commit after a step may have been scheduled before it.
      const expectCommits = (): Promise<void> => expectProgress().then(expectProgress)
      await processGroup.withClockOffset(
        random.pick(processGroup.running),
        random.pick([-HOUR_MS, HOUR_MS]),
        expectCommits,
      )
    },
  },
  'broker restart': {
    weight: 1,
    inject: ({ broker, random }) => broker.restart(random.between(1, broker.kafka.proxies.length)),
  },
  'Redis flush': { weight: 10, applies: usesRedis, inject: ({ redis }) => redis!.onMaster('FLUSHALL') },
  'Redis failover': {
    weight: 5,
    applies: usesRedis,
    inject: ({ redis, random }) => redis!.failOver(random.between(600, 1800)),
  },
  'Redis cut': {
    weight: 4,
    applies: usesRedis,
    inject: ({ redis }) => redis!.onMaster('CLIENT', 'KILL', 'TYPE', 'normal'),
  },
  'Redis stall': {
    weight: 4,
    applies: usesRedis,
    inject: ({ redis, random }) => redis!.onMaster('CLIENT', 'PAUSE', random.between(200, 4000), 'WRITE'),
  },
  'PostgreSQL restart': {
    weight: 10,
    applies: usesPostgres,
    inject: ({ database, random }) => database!.restart(random.between(0, 4000)),
  },
  'lose commit replies': {
    weight: 15,
    applies: usesPostgres,
    inject: ({ database, random, processGroup }) =>
      database!.dropCommitReplies(random.pick(['cut', 'cut', 'drop'] as const), async (hasDropped) => {
        for (; !hasDropped(); await sleep(50)) processGroup.supervise()
        // Otherwise the same process has to find out that its commit took effect.
        if (random.oneIn(3)) await processGroup.stopAll('SIGKILL')
        else await sleep(random.between(0, 1500))
      }),
  },
} satisfies Record<string, Fault>

export type FaultName = keyof typeof FAULTS

export function chooseFault(context: FaultContext): FaultName {
  const weightedFaults = Object.entries<Fault>(FAULTS).flatMap(([name, { weight, applies }]) =>
    applies?.(context) === false ? [] : Array<FaultName>(weight).fill(name as FaultName),
  )
  return context.random.pick(weightedFaults)
}

export function chooseLayout(mode: Mode, random: SeededRandom, formerParallelism = 1): DeploymentLayout {
  const isCluster = mode === 'mixed' ? random.oneIn(2) : mode === 'cluster'
  const parallelism = random.pick([1, 2, 3, 4].filter((choice) => choice !== formerParallelism))
  return { isCluster, parallelism, threads: random.pick([1, 1, 2]), size: isCluster ? 2 : 1 }
}

async function whileFrozen({ processGroup, random }: FaultContext, action: () => Promise<unknown>): Promise<void> {
  const target = random.pick(processGroup.running)
  target.signal('SIGSTOP')
  await action()
  target.signal('SIGCONT')
}

/** Starts another copy, and leaves it to the product to stop the one before. */
async function takeOver({ processGroup }: FaultContext): Promise<void> {
  const copy = processGroup.add()
  await waitFor(() => copy.exitCode !== undefined || /Resumed|Started/.test(copy.stderr))
}
