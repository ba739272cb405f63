// The alert job as a plain kafkajs and ioredis loop, with two Redis calls per batch.
// It is at-least-once: after a crash, readings are counted twice and alerts repeat.
import { Redis } from 'ioredis'
import { Kafka, logLevel, Partitioners } from 'kafkajs'

const settings = JSON.parse(process.env.BENCH_SETTINGS)
const kafka = new Kafka({ brokers: settings.brokers.split(','), logLevel: logLevel.ERROR })
const redis = new Redis(settings.redis)
const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
const thresholds = new Map([['*', settings.threshold]])

async function consume(topic, eachBatch) {
  const consumer = kafka.consumer({ groupId: `${settings.name}-${topic}` })
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  await consumer.run({ eachBatch, partitionsConsumedConcurrently: 4 })
}

async function detect({ batch }) {
  const hash = `${settings.name}:${batch.partition}`
  const readings = batch.messages.map((message) => JSON.parse(message.value.toString()))
  const ids = readings.map((reading) => reading.id)
  const stored = await redis.hmget(hash, ids)
  const counts = new Map()
  const messages = []
  readings.forEach((reading, index) => {
    const count = (counts.get(reading.id) ?? Number(stored[index])) + 1
    counts.set(reading.id, count)
    const threshold = thresholds.get(reading.id) ?? thresholds.get('*')
    if (reading.vc <= threshold) return
    messages.push({ key: reading.id, value: JSON.stringify({ ...reading, threshold, count }) })
  })
  await Promise.all([redis.hset(hash, counts), producer.send({ topic: settings.output, messages })])
}

await producer.connect()
await consume(settings.rules, async ({ batch }) => {
  for (const { key, value } of batch.messages) thresholds.set(key.toString(), Number(value))
})
await consume(settings.input, detect)
