import { constants } from 'node:os'

const STOP_SIGNALS = ['SIGINT', 'SIGTERM'] as const
/** Shells report a process that a signal ended with this plus the signal's number. */
const SIGNAL_EXIT_CODE_BASE = 128

/**
 * The first SIGINT or SIGTERM aborts `signal`. A second exits the process immediately, which is as safe as a crash,
 * unless a program that embeds the job has its own listener for that signal.
 */
export function stopOnSignals({ ownsProcess }: { ownsProcess: boolean }): { signal: AbortSignal; close(): void } {
  const controller = new AbortController()
  const close = (): void => STOP_SIGNALS.forEach((name) => process.off(name, onSignal))
  // The kernel applies no default action to process 1, as in a container. Elsewhere it acts even on a blocked thread.
  const hasDefaultAction = (): boolean =>
    process.pid !== 1 && STOP_SIGNALS.every((name) => process.listenerCount(name) === 1)
  const onSignal = (name: NodeJS.Signals): void => {
    if (!controller.signal.aborted) {
      if (hasDefaultAction()) close()
      controller.abort()
    } else if (ownsProcess || process.listenerCount(name) === 1) {
      process.exit(SIGNAL_EXIT_CODE_BASE + constants.signals[name])
    }
  }
  for (const name of STOP_SIGNALS) process.on(name, onSignal)
  return { signal: controller.signal, close }
}
