import type { Emit } from '../operators/operator.ts'
import { formatPreview } from './preview.ts'

const MAX_RECENT_RECORDS = 20
const SAMPLES_PER_SECOND = 10

/** Samples the first SAMPLES_PER_SECOND records that a sink receives in each second. The others cost one comparison. */
export class RecentOutput {
  readonly records: { value: string; time: number }[] = []
  private remainingSamples = SAMPLES_PER_SECOND
  private renewedAt = Date.now()

  tap(write: Emit): Emit {
    return (value) => {
      if (this.remainingSamples > 0) this.addSample(value)
      write(value)
    }
  }

  renewQuota(): void {
    if (Date.now() - this.renewedAt < 1000) return
    this.renewedAt = Date.now()
    this.remainingSamples = SAMPLES_PER_SECOND
  }

  private addSample(value: unknown): void {
    this.remainingSamples--
    if (this.records.push({ value: formatPreview(value), time: Date.now() }) > MAX_RECENT_RECORDS) this.records.shift()
  }
}
