import { spawn } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { delimiter } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { runCommand } from '../services/command.ts'
import { getCachedDirectory } from '../services/install/cache.ts'
import { getKafkaClassPath } from '../services/install/jars.ts'
import { findProgram } from '../services/install/programs.ts'
import { FAST_START_JVM_FLAGS } from '../services/jvm.ts'
import type { Properties } from '../services/kafka/config.ts'
import { getKafkaBrokers } from './environment.ts'
import {
  decodeRecords,
  type Data,
  type EncodedRecord,
  type Position,
  type ReadOptions,
  type TopicRecord,
} from './records.ts'

const SOURCE_PATH = fileURLToPath(new URL('JavaClient.java', import.meta.url))

export interface JavaInput {
  key?: Data | null
  value: Data | null
  partition?: number
  timestamp?: number
  headers?: Record<string, Data | null>
}

export interface JavaProducer {
  /** Resolves when the broker has them. Records of one call share a batch where they fit. */
  send(topic: string, records: readonly JavaInput[]): Promise<Position[]>
  begin(): Promise<void>
  commit(): Promise<void>
  abort(): Promise<void>
}

/** Kafka's own Java client in a JVM. It serves one call at a time, so transactions interleave as they are called. */
export interface JavaClient {
  /** Takes the Java producer's settings, such as `compression.type` and `transactional.id`. */
  producer(config?: Properties): Promise<JavaProducer>
  /** All that a `read_committed` consumer sees of a topic now, ordered by partition and offset. */
  readCommitted(topic: string, options?: ReadOptions): Promise<TopicRecord[]>
  /** Leaves open transactions open. */
  stop(): Promise<void>
}

type Call = <Result>(request: object) => Promise<Result>

export async function startJavaClient(brokers = getKafkaBrokers()): Promise<JavaClient> {
  const args = [
    ...FAST_START_JVM_FLAGS,
    '-Dorg.slf4j.simpleLogger.defaultLogLevel=off',
    '-cp',
    await compileClient(),
    'JavaClient',
  ]
  const jvm = spawn(await findProgram('java'), args, { stdio: ['pipe', 'pipe', 'inherit'] })
  const closed = once(jvm, 'close')
  const replies = createInterface(jvm.stdout)[Symbol.asyncIterator]()
  const call: Call = async (request) => {
    jvm.stdin.write(`${JSON.stringify(request)}\n`)
    const { value = '{"error":"it exited"}' } = await replies.next()
    const { result, error } = JSON.parse(value)
    if (error) throw new Error(`The Java client failed: ${error}`)
    return result
  }
  return {
    producer: (config) => openProducer(call, { 'bootstrap.servers': brokers, 'linger.ms': 10_000, ...config }),
    async readCommitted(topic, options = {}) {
      const config = {
        'bootstrap.servers': options.brokers ?? brokers,
        'isolation.level': 'read_committed',
        'fetch.max.wait.ms': 10,
      }
      return decodeRecords(
        await call<EncodedRecord[]>({ action: 'consume', topic, config }),
        'base64',
        options.encoding,
      )
    },
    async stop() {
      jvm.kill('SIGKILL')
      await closed
    },
  }
}

async function openProducer(call: Call, config: Properties): Promise<JavaProducer> {
  const producer = await call<number>({ action: 'open', config })
  return {
    send: (topic, records) => call({ action: 'send', producer, topic, records: records.map(encodeRecord) }),
    begin: () => call({ action: 'begin', producer }),
    commit: () => call({ action: 'commit', producer }),
    abort: () => call({ action: 'abort', producer }),
  }
}

function encodeRecord({ key = null, value, headers = {}, ...rest }: JavaInput): object {
  const base64 = (data: Data | null): string | null => (data === null ? null : Buffer.from(data).toString('base64'))
  const pairs = Object.entries(headers).map(([name, data]) => [name, base64(data)])
  return { ...rest, key: base64(key), value: base64(value), headers: pairs }
}

/** Returns the class path to run it with. */
async function compileClient(): Promise<string> {
  const libraries = await getKafkaClassPath()
  const version = createHash('sha256').update(readFileSync(SOURCE_PATH)).digest('hex').slice(0, 12)
  const classes = await getCachedDirectory(`java-client-${version}`, async (directory) =>
    runCommand(await findProgram('javac'), ['-proc:none', '-cp', libraries, '-d', directory, SOURCE_PATH]),
  )
  return classes + delimiter + libraries
}
