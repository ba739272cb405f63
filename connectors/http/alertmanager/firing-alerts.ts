import { isDeepStrictEqual } from 'node:util'
import type { ListState } from '../../../core/spi/state.ts'
import { getAlertId, isEvent, toNotice, type AlertmanagerAlert, type Notice } from './alert.ts'

/** The log is compacted once it has this many entries more than twice the firing alerts. */
const MIN_COMPACTION_ENTRIES = 100

/** An entry of the saved log. Without `notice`, the alert has been resolved. */
export interface LogEntry {
  readonly id: string
  readonly notice?: Notice
}

/** What one record tells Alertmanager. Its JSON is the staged record. */
export interface Transition {
  readonly id: string
  readonly notices: readonly Notice[]
  /** Whether the last of `notices` must be sent again until the alert's next transition. */
  readonly isKeptAlive: boolean
}

/** A subtask's firing alerts, as of the last record written. The state is a log, so a checkpoint stores only changes. */
export class FiringAlerts {
  readonly notices = new Map<string, Notice>()
  private entryCount: number

  /** `state` is a union list, so that after a rescale each subtask finds the alerts whose records it will get. */
  constructor(
    private readonly state: ListState<LogEntry>,
    ownsKey: (id: string) => boolean,
  ) {
    for (const entry of state.get()) if (ownsKey(entry.id)) this.applyEntry(entry)
    this.entryCount = this.compact()
  }

  /** Alertmanager identifies an alert by its labels, so an alert is resolved with those that it fired with. */
  apply(alert: AlertmanagerAlert): Transition {
    const notice = toNotice(alert)
    const id = getAlertId(alert)
    const previous = this.notices.get(id)
    const endsAt = notice.startsAt
    if (alert.status === 'resolved') {
      if (previous) this.append({ id })
      return { id, notices: [{ ...(previous ?? notice), annotations: notice.annotations, endsAt }], isKeptAlive: false }
    }
    const isSameAlert = previous !== undefined && isDeepStrictEqual(previous.labels, notice.labels)
    const next = isSameAlert ? { ...notice, startsAt: previous.startsAt } : notice
    const isKeptAlive = !isEvent(alert)
    if (isKeptAlive || previous) this.append(isKeptAlive ? { id, notice: next } : { id })
    return { id, notices: previous && !isSameAlert ? [{ ...previous, endsAt }, next] : [next], isKeptAlive }
  }

  private append(entry: LogEntry): void {
    this.applyEntry(entry)
    this.state.add(entry)
    if (++this.entryCount > 2 * this.notices.size + MIN_COMPACTION_ENTRIES) this.entryCount = this.compact()
  }

  private applyEntry({ id, notice }: LogEntry): void {
    if (notice) this.notices.set(id, notice)
    else this.notices.delete(id)
  }

  /** Returns the number of entries that remain. */
  private compact(): number {
    this.state.update(Array.from(this.notices, ([id, notice]) => ({ id, notice })))
    return this.notices.size
  }
}
