import { parentPort } from 'node:worker_threads'
import { buildGraph } from '../../core/api/job.ts'
import { loadJob } from '../loading/load-job.ts'
import { createThreadLogger } from '../workers/thread-logger.ts'
import { createRpc, getWorkerData } from '../workers/thread-link.ts'
import { Resources } from '../resources.ts'
import { openGenerations } from '../assemble-runner.ts'
import type { WorkerPlan, MemberApi, WorkerApi } from './worker-protocol.ts'
import { TaskExecutor } from './task-executor.ts'
import { createExecutionPlan } from '../../runtime/plan/execution-plan.ts'

const workerPlan = getWorkerData<WorkerPlan>()
const job = await loadJob(workerPlan.jobUrl, workerPlan.config.params)
const log = createThreadLogger(
  workerPlan.config.logLevel,
  (level, fields, message) => void member.log.asEvent(level, fields, message),
)
const plan = {
  ...workerPlan,
  job,
  executionPlan: createExecutionPlan(buildGraph(job)),
  log,
  stop: new AbortController().signal,
}
const generations = await openGenerations(plan, new Resources())
const executor = new TaskExecutor(
  plan,
  generations,
  (subtask, status) => void member.reportStatus.asEvent(subtask, status),
)
const member = createRpc<MemberApi, WorkerApi>(parentPort!, executor)
