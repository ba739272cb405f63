import { MessageChannel } from 'node:worker_threads'
import type { BirpcReturn } from 'birpc'
import type { Generations } from '../../runtime/cluster/generations.ts'
import type { RunPlan } from '../run-options.ts'
import { createRpc } from '../workers/thread-link.ts'
import { TaskExecutor } from './task-executor.ts'
import type { MemberApi, WorkerApi } from './worker-protocol.ts'

/** Like `startThread` for a member's worker, but executes its tasks on the calling thread. */
export function startLocalExecutor(
  plan: RunPlan,
  generations: Generations,
  member: MemberApi,
): { remote: BirpcReturn<WorkerApi, MemberApi>; terminate: () => Promise<void> } {
  const { port1, port2 } = new MessageChannel()
  const executor = new TaskExecutor(plan, generations, (subtask, status) => member.reportStatus(subtask, status))
  createRpc<MemberApi, WorkerApi>(port1, executor)
  const remote = createRpc<WorkerApi, MemberApi>(port2, member)
  const terminate = async (): Promise<void> => {
    const reason = new Error('The member has stopped')
    executor.abandonAll(reason)
    remote.$close(reason)
    port2.close()
  }
  return { remote, terminate }
}
