import { unionListState, type Source, type SourcePartition } from 'millrace'
import type { Clock } from '../clock.ts'

export interface SimulatedPartition<T> {
  readonly records: T[]
  /** An outage stops all reading. An open transaction does too, but the reader counts as caught up. */
  fault: 'outage' | 'transaction' | undefined
}

const DISCOVERY_INTERVAL_MS = 10_000

const state = { positions: unionListState<[index: number, position: number]>() }

/** A replayable source whose partitions a test appends to, adds and blocks. A subtask reads every nth. */
export class SimulatedSource<T> implements Source<T, typeof state> {
  readonly state = state
  readonly partitions: SimulatedPartition<T>[] = []
  isEnded = false
  private isDiscoveryBlocked = false
  private readonly listeners = new Set<() => void>()

  constructor(private readonly clock: Clock) {}

  blockDiscovery(isBlocked: boolean) {
    this.isDiscoveryBlocked = isBlocked
  }

  /** Wakes every reader, so that it polls its partitions again. */
  notify() {
    for (const listener of this.listeners) listener()
  }

  readonly open: Source<T, typeof state>['open'] = (context) => {
    const restored = new Map(context.state.positions.get())
    const readers = new Map<number, { output: SourcePartition<T>; position: number }>()
    const pendingDiscoveries: (() => void)[] = []
    const addPartitions = () => {
      for (const index of this.partitions.keys()) {
        if (index % context.parallelism !== context.subtaskIndex || readers.has(index)) continue
        const output = Object.assign(context.addPartition(`partition-${index}`), { confirmedEmptyAt: -Infinity })
        readers.set(index, { output, position: restored.get(index) ?? 0 })
      }
    }
    const listener = () => {
      if (!this.isDiscoveryBlocked) for (const resolve of pendingDiscoveries.splice(0)) resolve()
      context.wake()
    }
    addPartitions()
    this.listeners.add(listener)
    return {
      poll: () => {
        const isDiscoveryDue = this.clock.now() % DISCOVERY_INTERVAL_MS === 0 && !this.isDiscoveryBlocked
        if (this.isEnded || isDiscoveryDue) addPartitions()
        for (const [index, reader] of readers) {
          const { records, fault } = this.partitions[index]!
          if (fault === 'transaction') reader.output.caughtUp = true
          if (fault === 'outage') reader.output.confirmedEmptyAt = -Infinity
          if (fault) continue
          while (reader.position < records.length) reader.output.emit(records[reader.position]!, reader.position++)
          Object.assign(reader.output, {
            caughtUp: true,
            confirmedEmptyAt: this.clock.now(),
            endPosition: records.length,
          })
        }
        return this.isEnded ? 'finished' : 'waiting'
      },
      discoverPartitions: async () => {
        if (this.isDiscoveryBlocked) await new Promise<void>((resolve) => pendingDiscoveries.push(resolve))
        addPartitions()
      },
      snapshotState: () =>
        context.state.positions.update([...readers].map(([index, { position }]) => [index, position])),
      close: () => void this.listeners.delete(listener),
    }
  }
}
