import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals'
import kafkajs from 'kafkajs'
import { kafkaSink } from 'millrace/kafka'
import { EndTxn, InitProducerId } from '../../connectors/kafka/client/apis/transactions.ts'
import { listOffset } from '../../connectors/kafka/client/offsets.ts'
import { getMarkerTopic, getTransactionalId } from '../../connectors/kafka/transactions/names.ts'
import { TransactionalId } from '../../connectors/kafka/transactions/transactional-id.ts'
import { text } from '../../core/formats/index.ts'
import { startKafka, type KafkaCluster } from '../services/index.ts'
import { createTopic, produce, readCommitted, createUniqueName, waitFor, withAdmin } from '../support/index.ts'
import {
  createErrorMatcher,
  openLog,
  openSink,
  acquireLog,
  stopConnectors,
  type Setup,
} from './test-support/harness.ts'
import { describeTransaction, isApiRequest, waitForLeader, withTopics } from './test-support/protocol.ts'

// Kafka 4.4.0 skips the transaction marker of a partition that has no leader (KAFKA-20734). Broker 1 is the controller
// and the transaction coordinator. Broker 2 is suspended once, and all scenarios end their transactions meanwhile.

const [ONLINE, OFFLINE] = [1, 2]
const direct = { brokers: '' }
let kafka: KafkaCluster

interface Scenario {
  /** Runs when all scenarios are prepared, just before the broker is suspended. */
  beforeOutage?(): Promise<unknown>
  duringOutage(): Promise<unknown>
  verify(): Promise<void>
}

const scenarios: { prepare: () => Promise<Scenario>; prepared?: Scenario }[] = []

function defineScenario(name: string, prepare: () => Promise<Scenario>): void {
  const entry: (typeof scenarios)[number] = { prepare }
  scenarios.push(entry)
  test(name, () => entry.prepared!.verify())
}

beforeAll(async () => {
  const config = {
    'broker.session.timeout.ms': 4000,
    'default.replication.factor': 1,
    'transaction.state.log.replication.factor': 1,
    'transaction.state.log.num.partitions': 1,
    'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
    'allow.everyone.if.no.acl.found': true,
  }
  kafka = await startKafka({ version: '4.4.0', brokers: 2, controllers: 1, proxied: true, config })
  direct.brokers = kafka.directBrokers.split(',')[0]!
  await createTopic({ ...direct, name: '__transaction_state', assignment: [[ONLINE]] })
  const probe = await createTopic({ ...direct, assignment: [[OFFLINE]] })
  await Promise.all(scenarios.map(async (entry) => (entry.prepared = await entry.prepare())))
  await Promise.all(scenarios.map(async ({ prepared }) => prepared!.beforeOutage?.()))
  kafka.pause(OFFLINE)
  await waitForLeader(probe, -1, direct)
  await Promise.all(scenarios.map(({ prepared }) => prepared!.duringOutage()))
  kafka.resume(OFFLINE)
  await waitForLeader(probe, OFFLINE, direct)
})
afterEach(() => kafka.proxies[0]!.heal())
afterAll(() => (stopConnectors(), kafka.stop()))

/** A job with a marker partition on `markerBroker`, and an output partition on each of `outputBrokers`. */
async function createJob(markerBroker: number, outputBrokers: number[], options: Setup = {}) {
  const jobName = createUniqueName('job')
  const setup = { ...direct, jobName, ...options }
  const markers = await createTopic({ ...direct, name: getMarkerTopic(jobName), assignment: [[markerBroker]] })
  const topic = await createTopic({ ...direct, assignment: outputBrokers.map((broker) => [broker]) })
  const sink = kafkaSink<[number, string]>({
    topic: () => topic,
    format: text(),
    partition: ([partition]) => partition,
    value: ([, value]) => value,
  })
  const { send } = await openSink(sink, direct)
  const encode = (value: string) => send(outputBrokers.map((_, partition) => [partition, value]))
  const getMarkerEnd = () =>
    withTopics(direct, (topics) => listOffset(topics, { topic: markers, partition: 0 }, 'highWatermark'))
  const waitForState = (state: string) =>
    waitFor(async () => (await describeTransaction(jobName, { ...setup, ...direct })).state === state)
  return {
    setup,
    topic,
    markers,
    encode,
    waitForState,
    /** Commits 'one', and stops the transaction of 'two' just before EndTxn. */
    async prepareCommit(overrides: Setup = {}) {
      const owner = await acquireLog({ ...setup, ...overrides })
      await owner.commit('one', await encode('a'))
      await owner.write(await encode('b'))
      const markerOffset = await getMarkerEnd()
      const durable = Promise.withResolvers<void>()
      const committing = owner.log.commit('two', durable.promise)
      committing.catch(() => {})
      await waitFor(async () => (await getMarkerEnd()) > markerOffset)
      const commit = () => (durable.resolve(), waitForState('CompleteCommit'))
      return { owner, committing, commit, commitAndCrash: () => commit().then(owner.crash) }
    },
    /** The trailing record is visible only if no transaction is left open before it. */
    async expectOutput(...values: string[]) {
      for (const partition of outputBrokers.keys()) await produce(topic, ['end'], { ...direct, partition })
      const records = await readCommitted(topic, direct)
      expect(records.map(({ value }) => value)).toEqual(outputBrokers.flatMap(() => [...values, 'end']))
    },
  }
}

/** Opens the job through the proxy, and crashes it at its `count`th request of `api`, which is not served. */
async function crashRecoveryAt(api: { key: number }, count: number, setup: Setup & { jobName: string }) {
  const { log, crash } = await openLog({ ...setup, brokers: kafka.brokers })
  kafka.proxies[0]!.intercept((chunk, direction) => {
    if (direction === 'reply' || !chunk.includes(setup.jobName)) return 'pass'
    for (let start = 0; start < chunk.length; start += 4 + chunk.readInt32BE(start)) {
      if (!isApiRequest(api, chunk.subarray(start)) || --count > 0) continue
      // A request that precedes it in the chunk still reaches the broker, which then rejects the invalid size.
      chunk.fill(0xff, start)
      crash()
      break
    }
    return 'pass'
  })
  await expect(log.recover()).rejects.toThrow(/abort/i)
  kafka.proxies[0]!.heal()
}

/** InitProducerId, which erases the coordinator's record of the last outcome. */
const eraseOutcome = (jobName: string) =>
  withTopics(direct, ({ cluster }) =>
    new TransactionalId(cluster, getTransactionalId(jobName, undefined), 60_000).acquire(),
  )

function setWriteOnly(topic: string, isWriteOnly: boolean) {
  const entry = {
    resourceType: kafkajs.AclResourceTypes.TOPIC,
    resourceName: topic,
    resourcePatternType: kafkajs.ResourcePatternTypes.LITERAL,
    principal: 'User:ANONYMOUS',
    host: '*',
    operation: kafkajs.AclOperationTypes.WRITE,
    permissionType: kafkajs.AclPermissionTypes.ALLOW,
  }
  return withAdmin(direct.brokers, async (admin) => {
    await (isWriteOnly ? admin.createAcls({ acl: [entry] }) : admin.deleteAcls({ filters: [entry] }))
    await waitFor(async () => isWriteOnly !== (await readCommitted(topic, direct).then(Boolean, () => false)))
  })
}

const LAYOUTS: [name: string, markerBroker: number, outputBrokers: number[]][] = [
  ['an output partition', ONLINE, [ONLINE, OFFLINE]],
  ['the marker partition', OFFLINE, [OFFLINE, ONLINE]],
  ['every partition', OFFLINE, [OFFLINE]],
]

for (const [name, markerBroker, outputBrokers] of LAYOUTS) {
  defineScenario(`a commit that skips ${name} is repaired before it resolves`, async () => {
    const job = await createJob(markerBroker, outputBrokers)
    const { owner, committing, commit } = await job.prepareCommit()
    return {
      duringOutage: commit,
      async verify() {
        await committing
        expect(owner.warnings.join()).toContain('did not write the commit marker')
        await owner.write(await job.encode('aborted'))
        expect(await owner.log.recover()).toBe('two')
        await job.expectOutput('a', 'b')
      },
    }
  })

  defineScenario(`a commit that skips ${name} is repaired after a crash`, async () => {
    const job = await createJob(markerBroker, outputBrokers, { unit: 'unit' })
    const { commitAndCrash } = await job.prepareCommit()
    return {
      duringOutage: commitAndCrash,
      async verify() {
        expect((await acquireLog(job.setup)).marker).toBe('two')
        await job.expectOutput('a', 'b')
      },
    }
  })

  defineScenario(`a successor's abort that skips ${name} is repaired`, async () => {
    const job = await createJob(markerBroker, outputBrokers)
    const { owner } = await job.prepareCommit()
    return {
      duringOutage: () => (owner.crash(), eraseOutcome(job.setup.jobName)),
      async verify() {
        const successor = await acquireLog(job.setup)
        expect(successor.marker).toBe('one')
        await successor.commit('two', await job.encode('c'))
        await job.expectOutput('a', 'c')
      },
    }
  })
}

for (const [name, markerBroker, outputBrokers] of LAYOUTS.slice(0, 2)) {
  defineScenario(`a commit that skips ${name} is derived from the logs once its outcome is erased`, async () => {
    const job = await createJob(markerBroker, outputBrokers)
    const { commitAndCrash } = await job.prepareCommit()
    return {
      duringOutage: () => commitAndCrash().then(() => eraseOutcome(job.setup.jobName)),
      async verify() {
        expect(await (await openLog(job.setup)).log.peek()).toBe('two')
        expect((await acquireLog(job.setup)).marker).toBe('two')
        await job.expectOutput('a', 'b')
      },
    }
  })

  defineScenario(`a successor completes the interrupted repair of ${name}`, async () => {
    const job = await createJob(markerBroker, outputBrokers)
    const { commitAndCrash } = await job.prepareCommit()
    return {
      duringOutage: commitAndCrash,
      async verify() {
        await crashRecoveryAt(EndTxn, 1, job.setup)
        await job.waitForState('Ongoing')
        expect((await acquireLog(job.setup)).marker).toBe('two')
        await job.expectOutput('a', 'b')
      },
    }
  })
}

defineScenario('a repair that the coordinator times out is reported once', async () => {
  const job = await createJob(ONLINE, [OFFLINE])
  const { commitAndCrash } = await job.prepareCommit()
  return {
    duringOutage: commitAndCrash,
    async verify() {
      await crashRecoveryAt(EndTxn, 1, { ...job.setup, transactionTimeout: 500 })
      await job.waitForState('CompleteAbort')
      await expect(acquireLog(job.setup)).rejects.toMatchObject(createErrorMatcher('TRANSACTION_UNRESOLVED', job.topic))
      expect((await acquireLog(job.setup)).marker).toBe('two')
    },
  }
})

defineScenario('a repair that succeeded just before a crash is not reported', async () => {
  const job = await createJob(ONLINE, [OFFLINE])
  const { commitAndCrash } = await job.prepareCommit()
  return {
    duringOutage: commitAndCrash,
    async verify() {
      await crashRecoveryAt(InitProducerId, 2, job.setup)
      expect((await acquireLog(job.setup)).marker).toBe('two')
      await job.expectOutput('a', 'b')
    },
  }
})

for (const action of ['recover', 'close'] as const) {
  defineScenario(`${action} repairs a timeout's abort on a topic that no marker names`, async () => {
    const job = await createJob(ONLINE, [OFFLINE], { transactionTimeout: 10_000 })
    const owner = await acquireLog(job.setup)
    return {
      beforeOutage: async () => owner.write(await job.encode('aborted')),
      duringOutage: () => job.waitForState('CompleteAbort'),
      async verify() {
        await owner.log[action]()
        expect(owner.warnings.join()).toContain('did not write the abort marker')
        await job.expectOutput()
      },
    }
  })
}

defineScenario('close does not abort while a partition has no leader', async () => {
  const job = await createJob(ONLINE, [OFFLINE])
  const owner = await acquireLog(job.setup)
  await owner.write(await job.encode('aborted'))
  return {
    duringOutage: () => owner.log.close(),
    async verify() {
      expect((await describeTransaction(job.setup.jobName, direct)).state).toBe('Ongoing')
      await acquireLog(job.setup)
      await job.expectOutput()
    },
  }
})

for (const [when, expected] of [
  ['running', ['a', 'b']],
  ['after a crash', ['a', 'b']],
  ['after an abort', ['a']],
] as const) {
  defineScenario(`a topic without the Read ACL is repaired ${when}`, async () => {
    const job = await createJob(ONLINE, [OFFLINE])
    await setWriteOnly(job.topic, true)
    const { owner, committing, commit, commitAndCrash } = await job.prepareCommit()
    const abort = async () => {
      owner.crash()
      const status = await describeTransaction(job.setup.jobName, direct)
      await withTopics(direct, ({ cluster }) =>
        new TransactionalId(cluster, status.transactionalId, 0).end(status, false),
      )
      await job.waitForState('CompleteAbort')
    }
    return {
      duringOutage: { running: commit, 'after a crash': commitAndCrash, 'after an abort': abort }[when],
      async verify() {
        expect(owner.warnings.join()).toContain(`Without the Read ACL on the topic '${job.topic}'`)
        await (when === 'running' ? committing : acquireLog(job.setup))
        await setWriteOnly(job.topic, false)
        await job.expectOutput(...expected)
      },
    }
  })
}

for (const isErased of [false, true]) {
  const result = isErased ? 'stops the job if its outcome is erased' : 'is repaired'
  defineScenario(`a skipped commit with a format 1 marker ${result}`, async () => {
    const job = await createJob(OFFLINE, [ONLINE, OFFLINE])
    const key = getTransactionalId(job.setup.jobName, undefined)
    const client = new kafkajs.Kafka({ brokers: [direct.brokers], logLevel: kafkajs.logLevel.NOTHING })
    const producer = client.producer({ transactionalId: key, retry: { retries: 20 } })
    await producer.connect()
    const transaction = await producer.transaction()
    await transaction.send({ topic: job.topic, messages: [0, 1].map((partition) => ({ partition, value: 'a' })) })
    await transaction.send({ topic: job.markers, messages: [{ key, value: 'one' }] })
    const status = await describeTransaction(job.setup.jobName, direct)
    await producer.disconnect()
    return {
      async duringOutage() {
        await withTopics(direct, ({ cluster }) => new TransactionalId(cluster, key, 0).end(status, true))
        await job.waitForState('CompleteCommit')
        if (isErased) await eraseOutcome(job.setup.jobName)
      },
      async verify() {
        if (isErased) {
          return expect(acquireLog(job.setup)).rejects.toMatchObject(
            createErrorMatcher('TRANSACTION_UNRESOLVED', job.markers),
          )
        }
        expect(await (await openLog(job.setup)).log.peek()).toBe('one')
        expect((await acquireLog(job.setup)).marker).toBe('one')
        await job.expectOutput('a')
      },
    }
  })
}
