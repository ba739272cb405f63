// The alert job on @kafkats/flow: exactly-once, with state in memory and a changelog topic.
// It has no broadcast state, so the threshold is a constant. Its stream threads share one event loop, so one is used.
import { codec, flow } from '@kafkats/flow'

const { name, brokers, input, output, threshold } = JSON.parse(process.env.BENCH_SETTINGS)

const app = flow({
  applicationId: name,
  client: { clientId: name, brokers: brokers.split(',') },
  processingGuarantee: 'exactly_once',
  commitIntervalMs: 1000,
  // A poll takes all that is fetched: the rest of a fetch that it split would come after the partition's next one.
  consumer: { maxBytesPerPartition: 2 ** 18, maxRecords: 10_000_000, maxWaitMs: 100 },
  producer: { lingerMs: 0 },
})

const codecs = { key: codec.string(), value: codec.json() }

app
  .stream(input, { ...codecs, offsetReset: 'earliest' })
  .groupByKey(codecs)
  .aggregate(
    () => ({ count: 0 }),
    (_key, { id, ts, vc }, { count }) => ({ id, ts, vc, threshold, count: count + 1 }),
    { storeName: 'counts', ...codecs },
  )
  .toStream()
  .filter((_key, alert) => alert.vc > threshold)
  .to(output, codecs)

await app.start()
