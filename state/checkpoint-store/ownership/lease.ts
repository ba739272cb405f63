import { hasCode } from '../../../core/util/errors.ts'
import type { CheckpointStorage } from '../../../core/spi/storage.ts'
import { createLeaseName, listOwners, type Owners } from './owners.ts'

const LEASE_MS = 60_000
const RENEW_INTERVAL_MS = 20_000
const MAX_LEASED_ATTEMPTS = 3

/**
 * Calls `read`, which finds and reads the newest checkpoint. If a running job deletes that checkpoint meanwhile, this
 * takes a lease that suspends the job's deletions and retries, since a slow reader would otherwise never finish.
 */
export async function retryWithReadLease<T>(
  storage: CheckpointStorage,
  read: (isLastAttempt: boolean) => Promise<T>,
): Promise<T> {
  let release: (() => Promise<void>) | undefined
  try {
    for (let attempt = 0; ; attempt++) {
      try {
        return await read(attempt === MAX_LEASED_ATTEMPTS)
      } catch (error) {
        if (attempt === MAX_LEASED_ATTEMPTS || !mayBeDeletion(error)) throw error
        if ((await listOwners(storage)).newest === 0) throw error
        release ??= await takeLease(storage)
      }
    }
  } finally {
    await release?.()
  }
}

export function mayBeDeletion(error: unknown): boolean {
  return hasCode(error, 'CHECKPOINT_DAMAGED', 'CHECKPOINT_MISSING')
}

/**
 * Tracks readers' leases for the owner. Each is timed from when it is first listed, so clock skew does not affect its
 * duration.
 */
export class LeaseTracker {
  /** Monotonic clock deadlines by file name. Undefined before the first listing. */
  private deadlines: Map<string, number> | undefined

  get isLeased(): boolean {
    return this.deadlines?.values().some((deadline) => deadline > performance.now()) ?? false
  }

  /** Takes a new listing, and returns the names of the leases that have expired. */
  update({ leases }: Owners): string[] {
    const now = performance.now()
    const known = this.deadlines
    // The age of a lease that predates this owner is known only from its name. If that is wrong, the reader takes a new
    // lease.
    const getDeadline = (expiryTime: number): number => (!known && expiryTime <= Date.now() ? now : now + LEASE_MS)
    this.deadlines = new Map(leases.map(({ name, expiryTime }) => [name, known?.get(name) ?? getDeadline(expiryTime)]))
    return [...this.deadlines].flatMap(([name, deadline]) => (deadline <= now ? name : []))
  }
}

async function takeLease(storage: CheckpointStorage): Promise<() => Promise<void>> {
  const leases: Promise<string>[] = []
  const renew = (): Promise<unknown> => {
    const name = createLeaseName(Date.now() + LEASE_MS)
    leases.push(storage.create(name, new Uint8Array()).then(() => name))
    // A reader without write permission continues without a lease.
    return Promise.allSettled(leases)
  }
  await renew()
  const timer = setInterval(() => void renew(), RENEW_INTERVAL_MS).unref()
  return async () => {
    clearInterval(timer)
    await Promise.allSettled(leases.map(async (name) => storage.delete(await name)))
  }
}
