import { parentPort } from 'node:worker_threads'
import { buildGraph } from '../../core/api/job.ts'
import { loadJob } from '../loading/load-job.ts'
import { systemClock } from '../../runtime/time/clock.ts'
import { Host } from '../../runtime/task/host.ts'
import type { HostApi } from '../../runtime/task/protocol.ts'
import { createThreadLogger } from './thread-logger.ts'
import { createRpc, getWorkerData, type MainThreadApi, type WorkerSetup } from './thread-link.ts'

const { jobUrl, params, logLevel, peers } = getWorkerData<WorkerSetup>()
const job = await loadJob(jobUrl, params)

const host = new Host({
  jobName: job.name,
  jobSettings: job.settings,
  buildGraph: () => buildGraph(job),
  peers,
  clock: systemClock,
  log: createThreadLogger(logLevel, (level, fields, message) => void main.log.asEvent(level, fields, message)),
  coordinator: {
    reportFailures: (checkpointId, reports) => main.reportFailures(checkpointId, reports),
    write: (checkpointId, chunk) => main.write(checkpointId, chunk),
    readGroup: (group, since) => main.readGroup(group, since),
    reportStatus: (subtask, status) => void main.reportStatus.asEvent(subtask, status),
    fail: (error) => void main.fail.asEvent(error),
  },
})
const main = createRpc<MainThreadApi, HostApi>(parentPort!, host)
