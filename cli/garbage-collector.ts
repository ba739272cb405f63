import { availableParallelism } from 'node:os'
import { getHeapStatistics, type HeapInfo, setFlagsFromString } from 'node:v8'

const SAMPLE_INTERVAL_MS = 250
/** The minimum heap size over this many samples is the estimate of live data. */
const MAX_SAMPLES = 16
const MEBIBYTE = 2 ** 20
const LARGE_PROCESS_BYTES = 384 * MEBIBYTE
/** That size is for up to two threads. Each further thread adds this much. */
const THREAD_BYTES = 128 * MEBIBYTE
const DEFAULT_HEADROOM_BYTES = 80 * MEBIBYTE
/** The headroom in a large process. V8 adds the size of the young generation to it. */
const MIN_HEADROOM_BYTES = 16 * MEBIBYTE
/** On Redis, the headroom reaches that minimum when the process is this much larger still. */
const GRADUAL_RANGE_BYTES = 48 * MEBIBYTE
/** The rows of large tables are in buffers. From this size on, buffers have a headroom of their own. */
const LARGE_BUFFERS_BYTES = 96 * MEBIBYTE
const LARGE_BUFFERS_GROWTH_FACTOR = 1.1
/** A heap this large holds the job's state, and frequent collections would cost more CPU time than the memory saved. */
const LARGE_HEAP_BYTES = 160 * MEBIBYTE
const LARGE_HEAP_GROWTH_PERCENT = 50
/** That of V8. */
const DEFAULT_BUFFER_GROWTH_FACTOR = 1.3
const MAX_GROWTH_PERCENT = 200

/** The flags of a job that determine its memory. */
export interface MemoryFlags {
  readonly state?: string
  readonly parallelism?: number
  readonly threads?: number
}

/** Sets V8 flags for all threads of the process. `jobFlags` is set if it runs a job. `--disable-gc-tuning` skips it. */
export function tuneGarbageCollector(jobFlags: MemoryFlags | undefined): void {
  // Helper threads spend more CPU time on young objects than they save, and compete with the subtasks.
  setFlagsFromString('--no-parallel-scavenge')
  limitHeapGrowth(jobFlags)
}

/**
 * Returns how much larger than `LARGE_PROCESS_BYTES` the process may be before it trades CPU time for memory. State on
 * the heap has no bound that frequent collections could keep.
 */
export function getExtraBytes({
  state = 'heap',
  parallelism = 1,
  threads = availableParallelism(),
}: MemoryFlags): number {
  return state === 'heap' ? Infinity : Math.max(Math.min(parallelism, threads) - 2, 0) * THREAD_BYTES
}

/**
 * Returns how much a small heap may grow before a full collection. With the minimum, the buffers of input alone keep V8
 * marking, which can double a job's CPU time, so a job on Redis reaches it gradually. RocksDB's own memory grows in
 * bursts, which need the margin.
 */
export function getHeadroomBytes(rssBytes: number, jobFlags: MemoryFlags | undefined): number {
  const excessBytes = rssBytes - LARGE_PROCESS_BYTES - (jobFlags ? getExtraBytes(jobFlags) : 0)
  if (excessBytes < 0) return DEFAULT_HEADROOM_BYTES
  if (!jobFlags?.state?.startsWith('redis')) return MIN_HEADROOM_BYTES
  const remainingShare = Math.max(1 - excessBytes / GRADUAL_RANGE_BYTES, 0)
  return MIN_HEADROOM_BYTES + remainingShare * (DEFAULT_HEADROOM_BYTES - MIN_HEADROOM_BYTES)
}

/** By default, V8 lets a heap grow to four times its live data before a full collection. */
function limitHeapGrowth(jobFlags: MemoryFlags | undefined): void {
  const samples: HeapInfo[] = []
  let currentPercent: number | undefined
  let currentFactor: number | undefined
  setInterval(() => {
    if (samples.push(getHeapStatistics()) > MAX_SAMPLES) samples.shift()
    const liveBytes = Math.min(...samples.map((sample) => sample.used_heap_size))
    const liveBufferBytes = Math.min(...samples.map((sample) => sample.external_memory))
    const hasLargeBuffers = liveBufferBytes >= LARGE_BUFFERS_BYTES
    const headroomBytes = getHeadroomBytes(process.memoryUsage.rss(), hasLargeBuffers ? undefined : jobFlags)
    const isLargeHeap = liveBytes >= LARGE_HEAP_BYTES
    const percent = isLargeHeap
      ? LARGE_HEAP_GROWTH_PERCENT
      : Math.min(10 * Math.round((10 * headroomBytes) / liveBytes), MAX_GROWTH_PERCENT)
    const factor = isLargeHeap
      ? DEFAULT_BUFFER_GROWTH_FACTOR
      : hasLargeBuffers
        ? LARGE_BUFFERS_GROWTH_FACTOR
        : undefined
    if (factor !== currentFactor) setBufferGrowthFactor((currentFactor = factor))
    if (percent !== currentPercent) setFlagsFromString(`--heap-growing-percent=${(currentPercent = percent)}`)
  }, SAMPLE_INTERVAL_MS).unref()
}

/**
 * By default, V8 counts new buffers against the heap's headroom, and starts a full collection for every 64 MB of them.
 * Checkpoints and compactions allocate that much every second, so a job with much state would be marked almost
 * continuously. With a `factor`, buffers may grow by that instead.
 */
function setBufferGrowthFactor(factor: number | undefined): void {
  if (factor !== undefined) setFlagsFromString(`--external-memory-max-growing-factor=${factor}`)
  setFlagsFromString(`--${factor === undefined ? 'no-' : ''}external-memory-accounted-in-global-limit`)
}
