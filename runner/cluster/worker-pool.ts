import type { BirpcReturn } from 'birpc'
import type { ClusterGeneration, Generation, Generations } from '../../runtime/cluster/generations.ts'
import type { WorkerPool } from '../../runtime/cluster/member.ts'
import type { MemberAction } from '../../runtime/cluster/rebalance.ts'
import { startThread } from '../workers/thread-link.ts'
import type { Runner } from '../monitor/monitored-job.ts'
import type { RunPlan } from '../run-options.ts'
import { startLocalExecutor } from './local-executor.ts'
import type { WorkerPlan, MemberApi, WorkerApi } from './worker-protocol.ts'

interface Thread {
  readonly remote: BirpcReturn<WorkerApi, MemberApi>
  readonly terminate: () => Promise<unknown>
  taskCount: number
}

/** A member's worker threads. All start immediately, so that a reassigned subtask need not wait for one. */
export class ThreadWorkerPool implements WorkerPool {
  /** Proxies for the runners on the worker threads, by subtask. */
  readonly runners = new Map<number, Runner>()
  private readonly threads: Thread[]
  private threadError: Error | undefined

  constructor(plan: RunPlan, generations: Generations) {
    const { jobUrl, config, checkpoints, fromSavepoint, log } = plan
    const member: MemberApi = {
      log: (level, fields, message) => log[level](fields, message),
      reportStatus: (subtask, status) => void Object.assign(this.runners.get(subtask) ?? {}, status),
    }
    if (jobUrl === undefined) {
      this.threads = [{ ...startLocalExecutor(plan, generations, member), taskCount: 0 }]
      return
    }
    const workerData: WorkerPlan = { jobUrl, config, checkpoints, fromSavepoint }
    const url = new URL('./worker.js', import.meta.url)
    this.threads = Array.from({ length: config.threads }, () => ({
      ...startThread<WorkerApi, MemberApi>(url, { workerData }, member, (error) => (this.threadError ??= error)),
      taskCount: 0,
    }))
  }

  async runTask(generation: ClusterGeneration, subtask: number, stop: AbortSignal): Promise<boolean> {
    const thread = this.getLeastLoadedThread()
    const { remote } = thread
    const requestStop = (): void => void remote.stopTask(subtask).catch(() => {})
    this.runners.set(subtask, {
      subtask,
      phase: 'restoring',
      checkpoints: [],
      restored: { groups: 0, bytes: 0 },
      recoveries: 0,
      inspect: (request) => remote.inspect(subtask, request),
      getMetrics: (request) => remote.getMetrics(subtask, request),
      abandon: (reason) => void remote.abandonTask(subtask, reason).catch(() => {}),
    })
    thread.taskCount++
    stop.addEventListener('abort', requestStop)
    try {
      return await remote.runTask(generation, subtask)
    } finally {
      stop.removeEventListener('abort', requestStop)
      thread.taskCount--
      this.runners.delete(subtask)
    }
  }

  async validateTask(generation: ClusterGeneration, subtask: number): Promise<void> {
    await this.getLeastLoadedThread().remote.validateTask(generation, subtask)
  }

  async perform(action: MemberAction, generation: Generation): Promise<void> {
    await this.getLeastLoadedThread().remote.perform(action, generation)
  }

  async close(): Promise<void> {
    await Promise.all(this.threads.map(({ terminate }) => terminate()))
  }

  private getLeastLoadedThread(): Thread {
    if (this.threadError) throw this.threadError
    return this.threads.reduce((best, thread) => (thread.taskCount < best.taskCount ? thread : best))
  }
}
