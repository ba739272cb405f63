import type { ClusterGeneration, Generation } from '../../runtime/cluster/generations.ts'
import type { MemberAction } from '../../runtime/cluster/rebalance.ts'
import type { Logger } from '../../core/spi/logger.ts'
import type { InspectionRequest, InspectionResult } from '../../runtime/task/inspection.ts'
import type { MetricsRequest, SubtaskMetrics } from '../../runtime/task/protocol.ts'
import type { Runner } from '../monitor/monitored-job.ts'
import type { RunPlan } from '../run-options.ts'

// The calls between a member's main thread and its workers.

export type WorkerPlan = Pick<RunPlan, 'config' | 'checkpoints' | 'fromSavepoint'> & { readonly jobUrl: string }

export type TaskStatus = Pick<Runner, 'phase' | 'checkpoints' | 'restored' | 'recoveries'>

export interface WorkerApi {
  runTask(generation: ClusterGeneration, subtask: number): Promise<boolean>
  validateTask(generation: ClusterGeneration, subtask: number): Promise<void>
  stopTask(subtask: number): void
  abandonTask(subtask: number, reason: Error): void
  getMetrics(subtask: number, request?: MetricsRequest): Promise<SubtaskMetrics[]>
  inspect(subtask: number, peek: InspectionRequest): Promise<InspectionResult[]>
  perform(action: MemberAction, generation: Generation): Promise<void>
}

export interface MemberApi {
  log(level: keyof Logger, fields: object, message: string): void
  reportStatus(subtask: number, status: TaskStatus): void
}
