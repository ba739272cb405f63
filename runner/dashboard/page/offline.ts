import type { Overview } from './api.ts'
import { formatDuration } from './format.ts'

/** Returns what is still known of a job `elapsedMs` after its process sent `last`, which was its last response. */
export function createOfflineOverview(last: Overview, elapsedMs: number): Overview {
  const message =
    `The job has not responded for ${formatDuration(elapsedMs)}. It has stopped, a handler blocks its main thread, or ` +
    'the network is down. The tables show its last response'
  const unknownLoad = { rate: undefined, busyShare: undefined, backpressureShare: undefined }
  return {
    ...last,
    time: last.time + elapsedMs,
    issues: [{ kind: 'unresponsive', severity: 'error', summary: 'no answer', message }],
    records: undefined,
    rate: undefined,
    lag: undefined,
    lagTrend: undefined,
    repartitionLag: undefined,
    bottleneck: undefined,
    cachedKeys: undefined,
    eventTime: last.eventTime && { watermark: undefined, holder: undefined },
    steps: last.steps.map((operator) => ({ ...operator, ...unknownLoad })),
    partitions: last.partitions.map((partition) => ({ ...partition, lag: undefined, caughtUp: false, paused: false })),
  }
}
