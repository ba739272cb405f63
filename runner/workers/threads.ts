import { MessageChannel, type MessagePort, type ResourceLimits } from 'node:worker_threads'
import type { BackendDescriptor } from '../../core/spi/backend.ts'
import type { Logger } from '../../core/spi/logger.ts'
import { Host, type HostSetup } from '../../runtime/task/host.ts'
import type { CoordinatorApi, HostApi } from '../../runtime/task/protocol.ts'
import { startThread, type MainThreadApi, type WorkerJob, type WorkerSetup } from './thread-link.ts'

type Peers = (MessagePort | undefined)[]

/**
 * For a job whose state is in a store, so that its memory is bounded. It halves V8's default, which saves 32 MiB for each
 * worker. Below this, batches survive so many collections that the job slows down.
 */
const BOUNDED_LIMITS: ResourceLimits = { maxYoungGenerationSizeMb: 48 }

/** Starts a host on this thread, and one on a worker for each further thread. Workers load the job from `jobUrl`, which only they need. */
export function startHosts(
  setup: Omit<HostSetup, 'peers'>,
  { threads, backend }: { readonly threads: number; readonly backend: BackendDescriptor },
  job: Omit<WorkerJob, 'jobUrl'> & { readonly jobUrl: string | undefined },
): HostApi[] {
  const [ownPeers, ...otherPeers] = createPeerPorts(threads)
  const resourceLimits = backend.description === 'heap' ? {} : BOUNDED_LIMITS
  const workers = otherPeers.map((peers) =>
    startWorker({ ...job, jobUrl: job.jobUrl!, peers }, resourceLimits, setup.coordinator, setup.log),
  )
  return [new Host({ ...setup, peers: ownPeers! }), ...workers]
}

function createPeerPorts(threads: number): Peers[] {
  const ports = Array.from({ length: threads }, (): Peers => Array.from({ length: threads }))
  for (let a = 0; a < threads; a++) {
    for (let b = a + 1; b < threads; b++) ({ port1: ports[a]![b], port2: ports[b]![a] } = new MessageChannel())
  }
  return ports
}

function startWorker(
  setup: WorkerSetup,
  resourceLimits: ResourceLimits,
  coordinator: CoordinatorApi,
  log: Logger,
): HostApi {
  const options = { workerData: setup, resourceLimits, transferList: setup.peers.filter((port) => port !== undefined) }
  const local: MainThreadApi = {
    reportFailures: (checkpointId, reports) => coordinator.reportFailures(checkpointId, reports),
    write: (checkpointId, chunk) => coordinator.write(checkpointId, chunk),
    readGroup: (group, since) => coordinator.readGroup(group, since),
    reportStatus: (subtask, status) => coordinator.reportStatus(subtask, status),
    fail: (error) => coordinator.fail(error),
    log: (level, fields, message) => log[level](fields, message),
  }
  const url = new URL('./worker.js', import.meta.url)
  const { remote, terminate } = startThread<HostApi, MainThreadApi>(url, options, local, (error) =>
    coordinator.fail(error),
  )
  return {
    open: remote.open,
    startReading: remote.startReading,
    triggerBarrier: remote.triggerBarrier,
    notifyCheckpointCommitted: remote.notifyCheckpointCommitted,
    getMetrics: remote.getMetrics,
    countRecords: remote.countRecords,
    inspect: remote.inspect,
    close: () => remote.close().finally(terminate),
  }
}
