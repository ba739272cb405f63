import { runCommand } from '../services/command.ts'
import { findProgram } from '../services/install/programs.ts'
import { getKafkaBrokers, createUniqueName } from './environment.ts'
import {
  decodeRecords,
  type Compression,
  type Data,
  type EncodedRecord,
  type Position,
  type ReadOptions,
  type TopicRecord,
} from './records.ts'
import type { ClusterOptions } from './topics.ts'
import { waitFor } from './wait-for.ts'

/** A value alone, or a key and a value. kcat writes an empty key or value as null. */
export type KcatInput = Data | { key?: Data | null; value: Data | null }

export interface ProduceOptions extends ClusterOptions {
  /** Default: where the Java producer puts the key. */
  partition?: number
  /** librdkafka's name for it. Default: `murmur2_random`. */
  partitioner?: string
  /** Of every record. */
  headers?: Record<string, string>
  compression?: Compression
}

interface KcatJson extends Position {
  key: string | null
  ts: number
  payload: string | null
  /** Alternating names and values. */
  headers?: (string | null)[]
}

/** Writes records in order with kcat, a client that shares no code with Millrace. */
export async function produce(
  topic: string,
  records: readonly KcatInput[],
  options: ProduceOptions = {},
): Promise<void> {
  const { partition = -1, headers = {}, compression = 'none', partitioner = 'murmur2_random' } = options
  const [keyEnd, recordEnd] = [createUniqueName('<key'), createUniqueName('<record')]
  const parts = records.flatMap((record) => {
    const { key, value } = typeof record === 'object' && 'value' in record ? record : { key: null, value: record }
    return [key ?? '', keyEnd, value ?? '', recordEnd]
  })
  const settings = [`partitioner=${partitioner}`, 'enable.idempotence=true', 'message.max.bytes=100000000']
  const args = ['-P', '-Z', '-t', topic, '-p', String(partition), '-z', compression, '-K', keyEnd, '-D', recordEnd]
  args.push(...Object.entries(headers).flatMap(([name, value]) => ['-H', `${name}=${value}`]))
  await runKcat(args, settings, options, Buffer.concat(parts.map((part) => Buffer.from(part))))
}

/** All that a `read_committed` consumer sees of a topic now, ordered by partition and offset. */
export async function readCommitted(topic: string, options: ReadOptions = {}): Promise<TopicRecord[]> {
  const settings = ['isolation.level=read_committed', 'check.crcs=true', 'fetch.wait.max.ms=10']
  const output = await runKcat(['-C', '-t', topic, '-o', 'beginning', '-e', '-q', '-J'], settings, options)
  const records = (output.match(/[^\n]+/g) ?? []).map((line) => toRecord(JSON.parse(line)))
  return decodeRecords(records, 'latin1', options.encoding)
}

/** Waits until at least `count` records are committed, and returns all that are. */
export function waitForCommitted(topic: string, count: number, options: ReadOptions = {}): Promise<TopicRecord[]> {
  const readAtLeastCount = async (): Promise<TopicRecord[]> => {
    const records = await readCommitted(topic, options)
    if (records.length < count) throw new Error(`it has ${records.length}`)
    return records
  }
  return waitFor(readAtLeastCount, { what: `${count} committed records in ${topic}` })
}

async function runKcat(args: string[], settings: string[], cluster: ClusterOptions, input?: Buffer): Promise<string> {
  const common = ['-b', cluster.brokers ?? getKafkaBrokers(), '-m', '30', ...settings.flatMap((each) => ['-X', each])]
  // kcat puts bytes into its JSON as they are, and latin1 keeps each one.
  return runCommand(await findProgram('kcat'), [...common, ...args], { input, encoding: 'latin1', timeout: 100_000 })
}

function toRecord({ partition, offset, ts, key, payload, headers: flat = [] }: KcatJson): EncodedRecord {
  const headers: EncodedRecord['headers'] = []
  for (let index = 0; index < flat.length; index += 2)
    headers.push([Buffer.from(flat[index]!, 'latin1').toString(), flat[index + 1] ?? null])
  return { partition, offset, timestamp: ts, key, value: payload, headers }
}
