import { getStateSchema } from '../../state/cells/state-format.ts'
import type { RepartitionTopic } from '../../core/spi/cluster.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { ExecutionPlan, PlanNode } from '../plan/execution-plan.ts'
import { listRepartitionedInputs } from '../plan/topology.ts'
import { describeKeyPartitioning } from '../../core/api/key-partitioning.ts'

/**
 * The description of a job that all members must agree on, and that determines the layout of a generation's checkpoints
 * and repartition topics. It is stored, so its property names and texts must not change: a `step` is an operator, and a
 * `queue` is a repartition topic.
 */
export interface Dataflow {
  readonly parallelism: number
  /** One line per operator: its kind and name, its shared work or endpoints, its inputs and its states. */
  readonly steps: readonly string[]
  /** The operators that have a repartition topic, with the port of each input that the topic carries. */
  readonly queues: readonly { readonly step: string; readonly ports: readonly number[] }[]
  /** The ids of the operators that every subtask runs on all of their records. */
  readonly replicas: readonly string[]
  /** See `ExecutionPlan.partitionings`. */
  readonly partitionings?: readonly string[]
}

export function describeDataflow(executionPlan: ExecutionPlan, parallelism: number): Dataflow {
  const { partitionings } = executionPlan
  return {
    parallelism,
    steps: executionPlan.nodes.map(describeNode),
    // The name of an operator with no id changes when another is inserted before it.
    queues: listRepartitionedNodes(executionPlan).map((node) => ({
      step: node.id ?? node.kind,
      ports: listRepartitionedInputs(node).map(({ port }) => port),
    })),
    replicas: executionPlan.nodes.filter((node) => node.feedsBroadcast).flatMap(({ id }) => id ?? []),
    ...(partitionings && { partitionings }),
  }
}

/** Throws if an operator or a connector of `executionPlan` cannot run in a cluster. */
export function checkClusterCompatibility(executionPlan: ExecutionPlan): void {
  executionPlan.nodes.forEach(checkNode)
}

export function listRepartitionTopics({ queues }: Dataflow, generation: string): RepartitionTopic[] {
  return queues.map(({ step }, position) => ({ operatorId: step, position, generation }))
}

/** Whether the `step` of one of the `queues` is an operator's id, and not the kind of one that has no id. */
export function isOperatorId({ steps }: Dataflow, step: string): boolean {
  return steps.some((line) => line.includes(` '${step}' [`) && /(key|rebalance) from '/.test(line))
}

/**
 * Describes the first difference between a joining member's dataflow and that of the running members, if there is one.
 */
export function describeDifference(own: Dataflow, running: Dataflow): string | undefined {
  if (own.parallelism !== running.parallelism) {
    return `it has parallelism ${own.parallelism}, and the running members have ${running.parallelism}`
  }
  const indexes = Array.from({ length: Math.max(own.steps.length, running.steps.length) }, (_, index) => index)
  const mismatchIndex = indexes.find((index) => own.steps[index] !== running.steps[index])
  if (mismatchIndex === undefined) return undefined
  const describeMismatch = ({ steps }: Dataflow): string => steps[mismatchIndex] ?? 'no more operators'
  return `its dataflow has ${describeMismatch(own)} where the running members have ${describeMismatch(running)}`
}

function listRepartitionedNodes(executionPlan: ExecutionPlan): PlanNode[] {
  return executionPlan.nodes.filter((node) => listRepartitionedInputs(node).length > 0)
}

function describeNode({ kind, name, inputs, descriptors, connector }: PlanNode): string {
  const inputDescriptions = inputs.map(
    ({ partitioning, from, tag, partitionedBy }) =>
      `${partitioning} from '${from.name}'${tag ? ` (${tag})` : ''}` +
      (partitionedBy ? ` partitioned by ${describeKeyPartitioning(partitionedBy)}` : ''),
  )
  const states = Object.entries(descriptors).map(([state, descriptor]) => {
    const { version } = getStateSchema(state, descriptor)
    return `${descriptor.kind} state '${state}' v${version}${descriptor.options.ttl === undefined ? '' : ' with TTL'}`
  })
  return `the ${kind} '${name}' [${[connector?.sharedWork ?? connector?.endpoints ?? [], inputDescriptions, states].flat().join(', ')}]`
}

function checkNode(node: PlanNode): void {
  const hasExchangeInput = node.inputs.some(({ partitioning }) => partitioning !== 'forward')
  const remedy =
    hasExchangeInput && node.feedsBroadcast
      ? 'Each subtask computes a broadcast for itself, so no keyBy, rebalance or other broadcast may come before ' +
        'one. Write these records to a topic, and broadcast that'
      : node.connector?.notInCluster
  if (remedy) throw new MillraceError('INVALID_JOB', `'${node.name}' cannot run in a cluster. ${remedy}`)
}
