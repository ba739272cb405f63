import type { ClaimHooks, CheckpointStore, Upgrade } from '../../state/checkpoint-store/checkpoint-store.ts'
import type { OperatorSchema, OperatorStatePart } from '../../state/snapshot.ts'
import { upgradeState } from '../../state/migration/index.ts'
import type { BackendDescriptor } from '../../core/spi/backend.ts'
import { readFailureHistory, selectFailureHistoryParts, type FailureHistory } from '../failures/failure-history.ts'
import { upgradeInFlightRecords } from '../in-flight/stored-queues.ts'
import type { SubtaskAssignment, Deployment } from '../task/protocol.ts'
import { backfillBroadcastState } from './broadcast-backfill.ts'
import { createAssignments, createDeployment, listOperators, type JobLayout } from './deployment.ts'
import type { DryRunHost } from './dry-run.ts'
import { attachEndpoints, findEndpointConflict } from './endpoints.ts'
import { runTrial } from './trial.ts'

export { listSubtasks, type JobLayout } from './deployment.ts'

const DEFAULT_CACHE_MEGABYTES = 128

export function getCacheBytes(backend: BackendDescriptor, megabytes: number | undefined): number {
  return (megabytes ?? backend.cacheMegabytes ?? DEFAULT_CACHE_MEGABYTES) * 2 ** 20
}

export interface ClaimSetup {
  readonly layout: JobLayout
  readonly checkpointStore: CheckpointStore
  /** If absent, no trial runs, and added broadcast state starts empty. */
  readonly dryRunHost?: DryRunHost
  /** If set, a trial with this backend precedes the takeover from a process that may be running. */
  readonly trialBackend?: BackendDescriptor
  /** Ends the trial: rejects if a worker thread cannot load the job. */
  readonly waitForHosts?: () => Promise<unknown>
}

export interface ClaimedJob {
  readonly deployment: Deployment
  readonly assignments: SubtaskAssignment[]
  readonly isRestored: boolean
  readonly failureHistory: FailureHistory
  /** The parts of union lists that belong to subtasks in other tasks. The next checkpoint must retain them. */
  readonly foreignParts: OperatorStatePart[]
  /** With the job's endpoints, which are recorded only once they have opened, so that a mistyped one leaves no trace. */
  readonly operators: readonly OperatorSchema[]
}

/** Claims the job's checkpoints, and computes the initial state of each subtask. */
export async function claimJob(setup: ClaimSetup, signal: AbortSignal): Promise<ClaimedJob> {
  const { layout, checkpointStore } = setup
  const claim = await checkpointStore.claim(createUpgrade(setup, signal), createHooks(setup, signal))
  const { state, isRestored } = claim
  const { nodes } = layout.executionPlan
  return {
    isRestored,
    failureHistory: readFailureHistory(state, layout.clusterSubtask ?? 0),
    assignments: createAssignments(layout, state),
    foreignParts:
      layout.clusterSubtask === undefined ? [] : state.parts.filter(({ subtask }) => subtask !== layout.clusterSubtask),
    deployment: createDeployment(layout, claim),
    operators: attachEndpoints(state.operators, (id) => nodes.find((node) => node.id === id)?.connector?.endpoints),
  }
}

/** Runs the checks that precede a takeover, and claims nothing. */
export async function validateClaim(setup: ClaimSetup, signal: AbortSignal): Promise<void> {
  await setup.checkpointStore.validateClaim(createUpgrade(setup, signal), createHooks(setup, signal))
}

function createUpgrade(setup: ClaimSetup, signal: AbortSignal): Upgrade {
  const { layout, dryRunHost: host } = setup
  const { executionPlan, parallelism, allowDroppedState } = layout
  return async (saved) => {
    const job = { parallelism, operators: listOperators(layout), isOneSubtask: layout.clusterSubtask !== undefined }
    const upgraded = upgradeState(saved, job, { allowDroppedState, now: layout.clock.now() })
    const state = upgradeInFlightRecords(saved, upgraded, executionPlan, allowDroppedState)
    const previous = saved?.operators ?? []
    const conflict = allowDroppedState ? undefined : findEndpointConflict(executionPlan, previous)
    if (conflict) {
      // The trial runs first, so that a mistyped endpoint is reported as missing rather than as a conflict.
      await createHooks(setup, signal).runTrial?.(saved, state)
      throw conflict
    }
    const backfilled = host ? await backfillBroadcastState({ host, layout, signal, saved, state }) : []
    const operators = attachEndpoints(state.operators, (id) => previous.find((old) => old.id === id)?.endpoints)
    const history = executionPlan.deadLetterPolicy ? selectFailureHistoryParts(saved, layout.clusterSubtask ?? 0) : []
    return { ...state, operators, parts: [...state.parts, ...backfilled, ...history] }
  }
}

function createHooks(setup: ClaimSetup, signal: AbortSignal): ClaimHooks {
  const { layout, dryRunHost: host, trialBackend, waitForHosts } = setup
  if (!host || !trialBackend) return { signal }
  return {
    signal,
    async runTrial(saved, state) {
      await runTrial({ host, layout, signal, saved, state }, trialBackend)
      await waitForHosts?.()
    },
  }
}
