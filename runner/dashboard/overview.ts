import type { ExecutionPlan, PlanNode } from '../../runtime/plan/execution-plan.ts'
import type { InspectionRequest, InspectionResult } from '../../runtime/task/inspection.ts'
import { takeSample, type Sample } from '../monitor/sample.ts'
import { getRunners, type MonitoredJob } from '../monitor/monitored-job.ts'
import { sum } from '../monitor/sum.ts'
import type { Overview, OperatorView } from './page/api.ts'

const MAX_CHECKPOINTS = 60

export async function getOverview(job: MonitoredJob): Promise<Overview> {
  const sample = await takeSample(job)
  const { subtasks, isComplete, checkpoints, loads: _loads, watermarkHolder: _holder, ...figures } = sample
  return {
    ...figures,
    name: job.name,
    startedAt: performance.timeOrigin,
    parallelism: job.parallelism,
    backend: job.backend,
    checkpointLocation: job.checkpoints,
    memory: process.memoryUsage.rss(),
    cachedKeys: isComplete ? sum(subtasks.map(({ cachedKeys }) => cachedKeys)) : undefined,
    eventTime: getEventTime(job.executionPlan, sample),
    steps: job.executionPlan.nodes.map((node) => createOperatorView(node, sample)),
    checkpoints: checkpoints.slice(-MAX_CHECKPOINTS),
    problems: job.problems,
  }
}

export async function inspectJob(job: MonitoredJob, request: InspectionRequest): Promise<InspectionResult[]> {
  const results = (await Promise.all(getRunners(job).map((runner) => runner.inspect(request)))).flat()
  // Every subtask has the same rules.
  return request.at === 'rules' ? results.filter(({ subtask }) => subtask === results[0]!.subtask) : results
}

function getEventTime(
  { nodes }: ExecutionPlan,
  { subtasks, isComplete, watermarkHolder }: Sample,
): Overview['eventTime'] {
  if (!nodes.some(({ eventTime, latePolicy }) => eventTime?.isDeclared || latePolicy)) return undefined
  const names = nodes.filter(({ kind }) => kind !== 'source').map(({ name }) => name)
  const operators = subtasks.flatMap((subtask) => subtask.operators.filter(({ name }) => names.includes(name)))
  const watermarks = operators.map(({ watermark }) => watermark).filter(Number.isFinite)
  const hasStarted = !operators.some(({ watermark, watermarkHolder: holder }) => holder && watermark === -Infinity)
  const isKnown = isComplete && hasStarted && watermarks.length > 0
  return { watermark: isKnown ? Math.min(...watermarks) : undefined, holder: watermarkHolder }
}

function createOperatorView(
  { name, kind, connector, descriptors, inputs }: PlanNode,
  { subtasks, isComplete, loads }: Sample,
): OperatorView {
  const instances = subtasks.flatMap(({ operators }) => operators.filter((operator) => operator.name === name))
  const totals = new Map<string, number>()
  for (const [metric, value] of instances.flatMap(({ counters, gauges }) =>
    Object.entries({ ...counters, ...gauges }),
  )) {
    totals.set(metric, (totals.get(metric) ?? 0) + value)
  }
  const states = Object.keys(descriptors).filter((state) => !state.startsWith('$'))
  return {
    name,
    kind,
    description: connector?.description ?? states.join(', '),
    inputs: inputs.map(({ from, partitioning }) => ({ from: from.name, partitioning })),
    ...loads.get(name)!,
    counters: Array.from(totals, ([metric, total]) => [metric, isComplete && Number.isFinite(total) ? total : null]),
  }
}
