import { buildGraph, type Job } from '../core/api/job.ts'
import type { CommitLog, CommitLogContext, CommitLogProvider } from '../core/spi/commit-log.ts'
import { MillraceError } from '../core/util/errors.ts'
import { isCluster, type Generation } from '../runtime/cluster/generations.ts'
import type { JobLocation } from './job-location.ts'
import { createExecutionPlan, type ExecutionPlan } from '../runtime/plan/execution-plan.ts'

// Resolves commit log providers for all commands. Only this module knows that the built-in provider is Kafka's.

const BUILT_IN_KIND = 'kafka'

export type ClusterProvider = CommitLogProvider & Required<Pick<CommitLogProvider, 'clusterServices'>>

/** Opens a commit log that checkpoint storage refers to, and that the job's connectors no longer provide. */
export async function openFormerCommitLog(kind: string, context: CommitLogContext): Promise<CommitLog> {
  if (kind === BUILT_IN_KIND) return (await loadBuiltInProvider()).open(context)
  throw new MillraceError(
    'INCOMPATIBLE_STATE',
    `The job's checkpoints are committed in '${kind}', for which it has no connector. Start it from a savepoint, with new checkpoint storage`,
  )
}

/** Opens the commit log of `kind` for a tool that reads the checkpoints in `jobLocation`. */
export async function openToolCommitLog(
  kind: string,
  jobLocation: JobLocation,
  context: CommitLogContext,
): Promise<CommitLog> {
  const provider = await resolveToolProvider(kind, jobLocation)
  if (lacksBrokers(provider, context)) throw createCommitLogRequiredError(kind, jobLocation, 'Pass --brokers')
  return provider.open(context)
}

/** Returns the newest marker of a job that has no checkpoint, if it has a commit log and the tool can reach it. */
export async function peekNewJobMarker(job: Job, context: CommitLogContext): Promise<string | undefined> {
  const provider = createExecutionPlan(buildGraph(job)).commitLog
  if (!provider || lacksBrokers(provider, context)) return undefined
  const log = await provider.open(context)
  return log.peek().finally(() => log.close())
}

/** Returns the provider on which the cluster of `generation` runs, for a tool that joins its group. */
export async function resolveToolClusterProvider(
  generation: Generation,
  jobLocation: JobLocation,
): Promise<ClusterProvider> {
  return requireClusterServices(await resolveToolProvider(generation.commitLogKind ?? BUILT_IN_KIND, jobLocation))
}

/**
 * Returns the provider on which the job runs as a cluster: that of its connectors, or else the built-in one.
 * Throws `INVALID_JOB` if it has no `clusterServices`.
 */
export async function resolveClusterProvider({ commitLog }: ExecutionPlan): Promise<ClusterProvider> {
  return requireClusterServices(commitLog ?? (await loadBuiltInProvider()))
}

/** Returns the `commitLogKind` of a cluster generation that runs `executionPlan`. It is undefined for the built-in provider. */
export function getGenerationCommitLogKind({ commitLog }: ExecutionPlan): string | undefined {
  return commitLog?.kind === BUILT_IN_KIND ? undefined : commitLog?.kind
}

/** Throws `INCOMPATIBLE_STATE` if `generation` is a cluster's whose repartition topics are in another commit log. */
export function checkGenerationCommitLog(generation: Generation, executionPlan: ExecutionPlan): void {
  const jobKind = getGenerationCommitLogKind(executionPlan)
  if (!isCluster(generation) || generation.commitLogKind === jobKind) return
  throw new MillraceError(
    'INCOMPATIBLE_STATE',
    `The job last ran as a cluster on the commit log '${generation.commitLogKind ?? BUILT_IN_KIND}', and would now use ` +
      `'${jobKind ?? BUILT_IN_KIND}'. Start it from a savepoint, with new checkpoint storage`,
  )
}

async function loadBuiltInProvider(): Promise<CommitLogProvider> {
  return (await import('../connectors/kafka/index.ts')).kafkaCommitLog
}

function lacksBrokers(provider: CommitLogProvider, { settings }: CommitLogContext): boolean {
  const candidates = [settings.kafka, provider.settings?.kafkaTransaction]
  return provider.kind === BUILT_IN_KIND && !candidates.some((kafka) => kafka && 'brokers' in kafka)
}

/** Returns the job's own provider, which knows the cluster of its sinks, or else the built-in one on the job's cluster. */
async function resolveBuiltInToolProvider({ job }: JobLocation): Promise<CommitLogProvider> {
  try {
    const provider = job && createExecutionPlan(buildGraph(job)).commitLog
    if (provider?.kind === BUILT_IN_KIND) return provider
  } catch {
    // `build` may need an environment that the tool lacks. On another cluster than the sinks', the marker is missing.
  }
  return loadBuiltInProvider()
}

async function resolveToolProvider(kind: string, jobLocation: JobLocation): Promise<CommitLogProvider> {
  if (kind === BUILT_IN_KIND) return resolveBuiltInToolProvider(jobLocation)
  const provider = jobLocation.job && createExecutionPlan(buildGraph(jobLocation.job)).commitLog
  if (provider?.kind === kind) return provider
  const remedy = jobLocation.job
    ? `The given job has no '${kind}' connector. Pass the file of the version that wrote the checkpoints`
    : "Pass the job's file in place of its name"
  throw createCommitLogRequiredError(kind, jobLocation, remedy)
}

function requireClusterServices(provider: CommitLogProvider): ClusterProvider {
  if (provider.clusterServices) return provider as ClusterProvider
  throw new MillraceError(
    'INVALID_JOB',
    `The job cannot run in a cluster, because its commit log '${provider.kind}' has no clusterServices. Run it ` +
      'without --cluster, or add clusterServices to the CommitLogProvider',
  )
}

function createCommitLogRequiredError(kind: string, { location }: JobLocation, remedy: string): MillraceError {
  return new MillraceError(
    'INVALID_OPTION',
    `The job in ${location} is running or did not stop cleanly, so its committed checkpoint must be read from the ` +
      `commit log '${kind}'. ${remedy}, or use a savepoint`,
  )
}
