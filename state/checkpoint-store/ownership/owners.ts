import { MillraceError } from '../../../core/util/errors.ts'
import type { CheckpointStorage } from '../../../core/spi/storage.ts'
import { encodeFile } from '../files/format.ts'
import { createNonce } from '../files/names.ts'
import type { StorageLocation } from '../files/location.ts'
import { createExclusive } from '../files/writer.ts'

// The process that creates the next numbered file in this directory owns the job. Readers' leases and keep-alive files
// are stored here too, so that one listing per checkpoint returns them all.

const DIRECTORY = 'owners'
const OWNER = /^owners\/(\d+)$/
const KEEP_ALIVE = /^owners\/alive-(\d+)-[\da-f]+$/
const LEASE = /^owners\/reader-until-(\d+)-[\da-f]+$/

export interface Owners {
  /** The highest owner number, or 0 if the job has never had an owner. */
  readonly newest: number
  /** Readers' requests to suspend deletions. `expiryTime` is on the reader's wall clock. */
  readonly leases: readonly { readonly name: string; readonly expiryTime: number }[]
  /** The files of `KeepAlive`. */
  readonly keepAlives: readonly string[]
  /** The files of earlier owners. */
  readonly outdated: readonly string[]
}

export async function listOwners(storage: CheckpointStorage): Promise<Owners> {
  const names = await storage.list(DIRECTORY)
  const parseNumber = (pattern: RegExp, name: string): number => Number(pattern.exec(name)?.[1])
  const newest = Math.max(0, ...names.map((name) => parseNumber(OWNER, name) || 0))
  return {
    newest,
    leases: names.filter((name) => LEASE.test(name)).map((name) => ({ name, expiryTime: parseNumber(LEASE, name) })),
    keepAlives: names.filter((name) => KEEP_ALIVE.test(name)),
    outdated: names.filter((name) => [OWNER, KEEP_ALIVE].some((pattern) => parseNumber(pattern, name) < newest)),
  }
}

/** Returns false if another process has, or had, the number `owner`. `token` must be unique to the caller. */
export async function takeOwnerNumber(
  storage: CheckpointStorage,
  owner: number,
  token = createNonce(),
): Promise<boolean> {
  const isCreated = await createExclusive(storage, getOwnerFileName(owner), encodeOwnerFile(token))
  return isCreated && (await listOwners(storage)).newest === owner
}

/** Returns the newest owner number if it was acquired with `token`, possibly by a call that then failed. */
export async function findOwnerNumber(storage: CheckpointStorage, token: string): Promise<number | undefined> {
  const { newest } = await listOwners(storage)
  return (await storage.read(getOwnerFileName(newest)))?.equals(encodeOwnerFile(token)) ? newest : undefined
}

/**
 * Throws unless `owner` is still the newest owner. A successor that starts later sees everything that was stored before
 * this call, so the call confirms those writes.
 */
export async function checkOwner(directory: StorageLocation, owner: number): Promise<Owners> {
  const owners = await listOwners(directory.storage)
  if (owners.newest > owner) throw createFencedError(directory)
  if (owners.newest === owner) return owners
  throw new MillraceError(
    'CHECKPOINT_MISSING',
    `The checkpoints in ${directory.location} were removed while the job ran. Restore them, or start from a savepoint ` +
      'with --from-savepoint',
  )
}

export function createFencedError(directory: StorageLocation): MillraceError {
  return new MillraceError(
    'FENCED',
    `Another process has taken over the job whose checkpoints are in ${directory.location}, so this one stops. To run ` +
      'both, give them different job names',
  )
}

export function createLeaseName(until: number): string {
  return `${DIRECTORY}/reader-until-${until}-${createNonce()}`
}

export function createKeepAliveName(owner: number): string {
  return `${DIRECTORY}/alive-${owner}-${createNonce()}`
}

function getOwnerFileName(owner: number): string {
  return `${DIRECTORY}/${String(owner).padStart(6, '0')}`
}

function encodeOwnerFile(token: string): Buffer {
  return encodeFile({ nonce: token })
}
