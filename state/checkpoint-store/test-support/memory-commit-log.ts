import type { CommitLog } from '../../../core/spi/commit-log.ts'
import { MillraceError } from '../../../core/util/errors.ts'

/** A minimal `CommitLog`: a marker and output, committed atomically by the last instance to call `recover`. */
export class MemoryCommitLogs {
  marker: string | undefined
  readonly output: unknown[] = []
  private owner: CommitLog | undefined

  /** `beforeCommit` runs after the files are durable and before the marker is committed. */
  open(beforeCommit: () => Promise<void> = async () => {}): CommitLog {
    let hasRecovered = false
    let pending: unknown[] = []
    const checkOwner = () => {
      if (this.owner !== log) throw new MillraceError('FENCED', 'A successor has the commit log')
    }
    const log: CommitLog = {
      peek: async () => this.marker,
      recover: async () => {
        if (hasRecovered) checkOwner()
        hasRecovered = true
        this.owner = log
        pending = []
        return this.marker
      },
      write: async ({ target }) => void pending.push(target),
      commit: async (marker, durable) => {
        await durable
        await beforeCommit()
        checkOwner()
        this.marker = marker
        this.output.push(...pending.splice(0))
      },
      close: async () => {},
    }
    return log
  }
}
