import { once } from 'node:events'
import { connect } from 'node:net'
import { getKafkaBrokers } from './environment.ts'
import type { ClusterOptions } from './topics.ts'

const ALTER_CLIENT_QUOTAS = 49
/** The reply's size, correlation id, throttle time and entry count precede the error code. */
const ERROR_CODE_OFFSET = 16

/** Bytes per second. `null` removes the quota. */
export type ClientQuota = Partial<Record<'consumer_byte_rate' | 'producer_byte_rate', number | null>>

/** Sends AlterClientQuotas version 0, which kafkajs lacks. Brokers apply the change shortly after the reply. */
export async function setClientQuota(
  clientId: string,
  quota: ClientQuota,
  { brokers = getKafkaBrokers() }: ClusterOptions = {},
): Promise<void> {
  const operations = Object.entries(quota).map(([name, value]) =>
    Buffer.concat([encodeString(name), encodeDouble(value ?? 0), Buffer.of(value === null ? 1 : 0)]),
  )
  const entity = Buffer.concat([encodeString('client-id'), encodeString(clientId)])
  const entry = Buffer.concat([encodeArray([entity]), encodeArray(operations)])
  const header = [encodeInt(ALTER_CLIENT_QUOTAS, 2), encodeInt(0, 2), encodeInt(0, 4), encodeString('quota-admin')]
  const validateOnly = Buffer.of(0)
  const reply = await sendRequest(brokers, Buffer.concat([...header, encodeArray([entry]), validateOnly]))
  const errorCode = reply.readInt16BE(ERROR_CODE_OFFSET)
  if (errorCode !== 0) throw new Error(`AlterClientQuotas for client id ${clientId} returned error code ${errorCode}`)
}

async function sendRequest(brokers: string, request: Buffer): Promise<Buffer> {
  const [host, port] = brokers.split(',')[0]!.split(':')
  const socket = connect(Number(port), host)
  await once(socket, 'connect')
  socket.write(Buffer.concat([encodeInt(request.length, 4), request]))
  let reply = Buffer.alloc(0)
  for await (const chunk of socket) {
    reply = Buffer.concat([reply, chunk])
    if (reply.length >= 4 && reply.length >= 4 + reply.readInt32BE()) return reply
  }
  throw new Error(`Broker ${host}:${port} closed the connection after ${reply.length} bytes of its reply`)
}

function encodeInt(value: number, byteLength: number): Buffer {
  const bytes = Buffer.alloc(byteLength)
  bytes.writeIntBE(value, 0, byteLength)
  return bytes
}

function encodeDouble(value: number): Buffer {
  const bytes = Buffer.alloc(8)
  bytes.writeDoubleBE(value)
  return bytes
}

function encodeString(text: string): Buffer {
  return Buffer.concat([encodeInt(Buffer.byteLength(text), 2), Buffer.from(text)])
}

function encodeArray(elements: Buffer[]): Buffer {
  return Buffer.concat([encodeInt(elements.length, 4), ...elements])
}
