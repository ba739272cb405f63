import type { JobStatus } from './job-handle.ts'
import type { MonitoredJob } from './monitor/monitored-job.ts'
import { takeSample } from './monitor/sample.ts'

export async function getJobStatus(job: MonitoredJob, hasEnded: boolean): Promise<JobStatus> {
  const sample = await takeSample(job)
  const { phase, issues, records, rate, lag, isLagPartial, bottleneck, deadLetterCount, lastCheckpoint } = sample
  return {
    name: job.name,
    phase: hasEnded ? 'stopped' : phase,
    isHealthy: !hasEnded && ['running', 'standing by'].includes(phase) && issues.length === 0,
    issues: issues.map(({ kind, severity, message }) => ({ kind, severity, message })),
    records,
    rate,
    lag: isLagPartial ? undefined : lag,
    bottleneck,
    deadLetterCount,
    lastCheckpoint: lastCheckpoint && { id: lastCheckpoint.id, time: lastCheckpoint.time },
  }
}
