import { mergeProgress, NOT_STARTED, type Progress } from '../time/progress.ts'
import type { Batch } from './batch.ts'
import type { Channel, Envelope } from './network.ts'

/** The receiving end of all channels into one chain. It aligns their barriers and merges their watermarks. */
export class InputGate {
  /** Envelopes that arrived on a blocked channel, after its barrier. They are delivered by `unblock`. */
  private bufferedEnvelopes: Envelope[] = []
  private readonly blockedChannels = new Set<string>()
  /** Excludes broadcast channels, since an idle broadcast input must not hold the watermark back. */
  private readonly progressByChannel = new Map<string, Progress>()

  constructor(
    private readonly channelCount: number,
    watermarkChannels: readonly Channel[],
    private readonly deliver: (channel: Channel, batch: Batch) => void,
  ) {
    for (const channel of watermarkChannels) this.progressByChannel.set(getChannelName(channel), NOT_STARTED)
  }

  receive(envelope: Envelope): void {
    const name = getChannelName(envelope.channel)
    if (this.blockedChannels.has(name)) this.bufferedEnvelopes.push(envelope)
    else if (envelope.kind === 'batch') this.deliver(envelope.channel, envelope.batch)
    else this.blockedChannels.add(name)
  }

  /** Whether every channel has sent the barrier, so that all that came before it has been delivered. */
  get isAligned(): boolean {
    return this.blockedChannels.size === this.channelCount
  }

  unblock(): void {
    const { bufferedEnvelopes } = this
    this.bufferedEnvelopes = []
    this.blockedChannels.clear()
    for (const envelope of bufferedEnvelopes) this.receive(envelope)
  }

  /** Returns the minimum watermark of the other channels, which limits the watermarks within a batch of `channel`. */
  getWatermarkLimit(channel: Channel): number {
    const channelName = getChannelName(channel)
    if (!this.progressByChannel.has(channelName)) return -Infinity
    let limit = Number.MAX_VALUE
    for (const [name, { watermark }] of this.progressByChannel)
      if (name !== channelName && watermark < limit) limit = watermark
    return limit
  }

  /** Records the progress of `channel`, and returns the merged progress of all channels. */
  advance(channel: Channel, progress: Progress): Progress {
    const name = getChannelName(channel)
    if (this.progressByChannel.has(name)) this.progressByChannel.set(name, progress)
    return mergeProgress(this.progressByChannel.values())
  }
}

function getChannelName({ edge, sender }: Channel): string {
  return `${edge}/${sender}`
}
