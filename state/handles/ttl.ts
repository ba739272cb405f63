import { toPositiveMillis } from '../../core/util/duration.ts'
import { checkOptionNames, checkOneOf } from '../../core/util/options.ts'
import type { KeyedStateOptions } from '../../core/spi/state.ts'

export class Ttl {
  readonly duration: number
  readonly refreshesOnRead: boolean
  readonly returnsExpired: boolean
  /** The time after its last access at which cleanup removes an item. */
  readonly retentionMs: number

  constructor(
    ttl: NonNullable<KeyedStateOptions<unknown>['ttl']>,
    label: string,
    readonly now: () => number,
  ) {
    const options = typeof ttl === 'object' && ttl !== null ? ttl : { duration: ttl }
    checkOptionNames(options, ['duration', 'updateType', 'visibility'], `${label}: ttl`)
    const { duration, updateType = 'onCreateAndWrite', visibility = 'neverReturnExpired' } = options
    checkOneOf(updateType, ['onCreateAndWrite', 'onReadAndWrite'], `${label}: ttl.updateType`)
    checkOneOf(visibility, ['neverReturnExpired', 'returnExpiredIfNotCleanedUp'], `${label}: ttl.visibility`)
    this.duration = toPositiveMillis(duration, `${label}: ttl`)
    this.refreshesOnRead = updateType === 'onReadAndWrite'
    this.returnsExpired = visibility === 'returnExpiredIfNotCleanedUp'
    // If cleanup were immediate, the two visibilities would be equivalent.
    this.retentionMs = this.returnsExpired ? 2 * this.duration : this.duration
  }

  isExpired(lastAccessTimestamp: number, now: number): boolean {
    return lastAccessTimestamp + this.duration <= now
  }

  isVisible(lastAccessTimestamp: number, now: number): boolean {
    return this.returnsExpired || !this.isExpired(lastAccessTimestamp, now)
  }

  /** Whether a read at `now` updates the item's last access timestamp. */
  isRenewed(lastAccessTimestamp: number, now: number): boolean {
    return this.refreshesOnRead && lastAccessTimestamp !== now && !this.isExpired(lastAccessTimestamp, now)
  }
}
