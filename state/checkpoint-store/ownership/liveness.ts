import { setTimeout as sleep } from 'node:timers/promises'
import { hasCode, MillraceError } from '../../../core/util/errors.ts'
import { type DataFile, listDataFiles } from '../files/names.ts'
import type { StorageLocation } from '../files/location.ts'
import { FileReader } from '../files/reader.ts'
import type { CheckpointStoreOptions } from '../options.ts'
import type { Heartbeat, Manifest } from '../manifest.ts'
import { hasStopped, isLocal } from './heartbeat.ts'
import { parseMarker } from './marker.ts'
import { listOwners } from './owners.ts'

/** An idle job still commits at this interval, so that it detects a successor and others detect that it is running. */
export const IDLE_COMMIT_INTERVAL_MS = 10_000
/** The time allowed for a commit, in addition to the owner's interval. */
const COMMIT_ALLOWANCE_MS = 5000
const POLL_INTERVAL_MS = 250

type CommitSources = StorageLocation & Pick<CheckpointStoreOptions, 'commitLog'>

/** The newest commit of an owner that is not known to have stopped. */
interface OwnerCommit {
  readonly name: string
  readonly heartbeat?: Heartbeat
}

/** Does not wait for a commit, so it also returns true after a crash on another host or in another container. */
export async function mayOwnerBeRunning(location: StorageLocation): Promise<boolean> {
  return (await findStoredCommits(location, await listDataFiles(location.storage))).length > 0
}

/** Throws `ALREADY_RUNNING` if `findRunningOwner` finds one. */
export async function checkOwnerStopped(
  options: CheckpointStoreOptions,
  signal: AbortSignal | undefined,
): Promise<void> {
  const where = await findRunningOwner(options, signal, (timeoutMs) =>
    options.log.info({ timeoutMs }, 'Checking that no other copy of the job is running, before its state is replaced'),
  )
  if (where !== undefined) throw createRunningError(options.jobName, where)
}

/**
 * Returns a text that completes "is running …" if an owner commits, in this storage or in the commit log, within its own
 * interval, or renews its keep-alive file. It compares no wall clocks, and returns at once if the last owner is known to have stopped.
 */
export async function findRunningOwner(
  options: CommitSources,
  signal: AbortSignal | undefined,
  onWait: (timeoutMs: number) => void,
): Promise<string | undefined> {
  const initial = await findCommits(options)
  if (initial.length === 0) return undefined
  const intervalsMs = initial.map(({ heartbeat }) => heartbeat?.intervalMs ?? IDLE_COMMIT_INTERVAL_MS)
  const timeoutMs = Math.max(...intervalsMs) + COMMIT_ALLOWANCE_MS
  const { keepAlives } = await listOwners(options.storage)
  onWait(timeoutMs)
  for (const deadline = performance.now() + timeoutMs; performance.now() < deadline;) {
    await sleep(POLL_INTERVAL_MS, undefined, { signal }).catch(() => signal?.throwIfAborted())
    const commits = await findCommits(options)
    if (commits.length === 0) return undefined
    const newer = commits.find(({ name }) => !initial.some((commit) => commit.name === name))
    if (newer) return describeOwner(newer)
    if ((await listOwners(options.storage)).keepAlives.some((name) => !keepAlives.includes(name)))
      return describeOwner(commits[0]!)
  }
  return undefined
}

/** Returns the id of another process on this machine that has the last owner's id, unless that owner has stopped. */
export async function findLocalOwnerPid(location: StorageLocation): Promise<number | undefined> {
  const [commit] = await findStoredCommits(location, await listDataFiles(location.storage))
  const heartbeat = commit?.heartbeat
  return heartbeat && isLocal(heartbeat) && heartbeat.pid !== process.pid ? heartbeat.pid : undefined
}

function describeOwner({ heartbeat }: OwnerCommit): string {
  return heartbeat ? `on ${heartbeat.host} (pid ${heartbeat.pid})` : 'elsewhere'
}

/** `where` completes "is running …". */
export function createRunningError(jobName: string, where: string): MillraceError {
  return new MillraceError(
    'ALREADY_RUNNING',
    `The job '${jobName}' is running ${where}, and --start-fresh or --from-savepoint would replace its state. Stop ` +
      'that copy first. To run both, give this one another job name',
  )
}

async function findCommits(options: CommitSources): Promise<OwnerCommit[]> {
  const marked = await peekMarkedCommit(options)
  const files = await listDataFiles(options.storage)
  const stored = await findStoredCommits(options, files)
  const isInOtherStorage = marked && !files.some(({ name }) => name === marked.name)
  return isInOtherStorage && !hasStopped(marked.heartbeat) ? [...stored, marked] : stored
}

async function peekMarkedCommit({ commitLog }: CommitSources): Promise<OwnerCommit | undefined> {
  const marker = await commitLog?.log.peek()
  try {
    return marker === undefined ? undefined : parseMarker(marker)
  } catch (error) {
    if (hasCode(error, 'CHECKPOINT_DAMAGED')) return { name: marker! }
    throw error
  }
}

/** Returns at most one commit. `files` must be sorted newest first. */
async function findStoredCommits(location: StorageLocation, files: readonly DataFile[]): Promise<OwnerCommit[]> {
  const newest = files.find(({ kind }) => kind === 'checkpoint' || kind === 'proposal')
  if (!newest || files.some(({ kind, owner }) => kind === 'closed' && owner === newest.owner)) return []
  const { name } = newest
  try {
    const { heartbeat } = await new FileReader(location).content<Manifest>(name)
    return hasStopped(heartbeat) ? [] : [{ name, heartbeat }]
  } catch (error) {
    // A running owner may have deleted it since the listing.
    if (hasCode(error, 'CHECKPOINT_DAMAGED')) return [{ name }]
    throw error
  }
}
