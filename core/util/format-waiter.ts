import { raceWithSignal } from './abortable.ts'
import { FormatNotReady } from './errors.ts'
import { Backoff, type BackoffContext } from './backoff.ts'

/**
 * A waiting sink delays barriers, and a job fails if its checkpoints keep timing out. So a sink reports the outage
 * before that, which restarts the job from its last checkpoint, any number of times.
 */
const SINK_LOOKUP_TIMEOUT_MS = 20_000

/**
 * Resolves when the record should be retried: the lookup has completed, or it failed with `UNREACHABLE` and the backoff
 * has elapsed.
 */
export type FormatWaiter = (notReady: FormatNotReady) => Promise<void>

function createFormatWaiter(context: BackoffContext, timeoutMs?: number): FormatWaiter {
  const backoff = new Backoff(context, "a format's lookup", timeoutMs)
  return ({ ready }) =>
    raceWithSignal(ready, context.signal).then(
      () => backoff.reset(),
      (error: unknown) => backoff.waitBeforeRetry(error),
    )
}

/** Creates the function that a sink awaits when `encode` throws `FormatNotReady`. It rejects after 20 s of outage. */
export function createSinkFormatWaiter(context: BackoffContext): FormatWaiter {
  return createFormatWaiter(context, SINK_LOOKUP_TIMEOUT_MS)
}

/** The part of `SourceContext` that `SourceFormatWaiter` needs. */
export interface SourceFormatWaiterContext extends BackoffContext {
  wake(): void
  fail(error: unknown): void
}

/** Pauses a source while its format performs a lookup. Checkpoints continue meanwhile. */
export class SourceFormatWaiter {
  /** While true, `poll` must return `'waiting'`. `context.wake` is called when it becomes false. */
  isWaiting = false
  private readonly wait: FormatWaiter

  constructor(private readonly context: SourceFormatWaiterContext) {
    this.wait = createFormatWaiter(context)
  }

  /**
   * Call with an error from `decode` for which `isBadRecord` is false. Rethrows `error` unless it is a
   * `FormatNotReady`.
   */
  startWaiting(error: unknown): void {
    if (!(error instanceof FormatNotReady)) throw error
    const { context } = this
    this.isWaiting = true
    this.wait(error).then(
      () => {
        this.isWaiting = false
        context.wake()
      },
      (failure: unknown) => context.signal.aborted || context.fail(failure),
    )
  }
}
