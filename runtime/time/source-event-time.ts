import type { SourceReader, UnreadRecord } from '../../core/spi/source.ts'
import type { ListState } from '../../core/spi/state.ts'
import type { OperatorContext } from '../operators/operator.ts'
import type { WatermarkGenerator } from './assigned/assign-timestamps.ts'
import { Alarm } from './clock.ts'
import type { EventTime } from '../../core/api/event-time.ts'
import { OtherPartitionsProbe } from './other-partitions-probe.ts'
import { NO_WATERMARK, type Progress } from './progress.ts'
import { SOURCE_WATERMARKS_STATE, SourceWatermarks, type SavedWatermarks } from './source-watermarks.ts'
import { describeTimestampUnit, formatTimestamp, toEpochMillis } from './timestamps.ts'
import { AssignedTimePartition, Partition, type SourcePartitionContext } from './source-partition.ts'
import type { OperatorInstance } from '../task/operator-instance.ts'

/** Connects one subtask of a source to event time: its partitions, their watermarks, and the state that saves them. */
export class SourceEventTime implements SourcePartitionContext, WatermarkGenerator {
  readonly eventTime: EventTime
  readonly advancesOnEmit: boolean
  readonly watermarks: SourceWatermarks
  progress: Progress = NO_WATERMARK
  maxPlausibleTimestamp = -Infinity
  reader: SourceReader | undefined
  private readonly state: ListState<SavedWatermarks> | undefined
  private readonly alarm: Alarm
  /** By origin. */
  private readonly assignedTimePartitions = new Map<string, AssignedTimePartition>()
  private otherPartitions: OtherPartitionsProbe | undefined
  private hasCheckedUnit = false

  constructor(
    readonly instance: OperatorInstance,
    readonly context: OperatorContext,
    readonly generatesWatermarks: boolean,
    /** Returns the progress at the downstream operators with timers, which includes that of all other subtasks. */
    private readonly getDownstreamProgress: () => Progress,
    /** Schedules a poll of the reader, followed by a call to `update`. */
    private readonly wake: () => void,
  ) {
    this.eventTime = instance.node.eventTime!
    this.advancesOnEmit = generatesWatermarks && !this.eventTime.isAssignedDownstream
    this.state = instance.operatorStates.handles[SOURCE_WATERMARKS_STATE] as ListState<SavedWatermarks> | undefined
    this.watermarks = new SourceWatermarks(context.operatorId, this.eventTime, context.clock, this.state?.get() ?? [])
    this.alarm = new Alarm(context.clock.monotonic, wake)
    if (this.eventTime.isAssignedDownstream) context.cursor.sourceWatermarkGenerator = this
  }

  get maxTimestamp(): number {
    return this.watermarks.maxWatermark + this.eventTime.maxOutOfOrdernessMs + 1
  }

  get partitions(): Partition[] {
    return [...this.watermarks.partitions] as Partition[]
  }

  addPartition(name: string, unit: string): Partition {
    const partition = new (this.eventTime.isAssignedDownstream ? AssignedTimePartition : Partition)(name, unit, this)
    if (partition instanceof AssignedTimePartition) this.assignedTimePartitions.set(partition.origin, partition)
    this.watermarks.add(partition)
    return partition
  }

  /** A restored record may be from a partition that another subtask now reads. */
  advance(timestamp: number): void {
    if (this.generatesWatermarks)
      this.assignedTimePartitions.get(this.context.cursor.origin)?.advanceByAssigned(timestamp)
  }

  /** Call when the reader has opened. */
  attach(reader: SourceReader): void {
    this.reader = reader
    if (!this.generatesWatermarks || !reader.discoverPartitions) return
    this.watermarks.startDiscovery({
      discover: () => reader.discoverPartitions!(),
      // A bad record is reported when it is read.
      readNewestWatermark: () => this.readNewestWatermark(reader).catch(() => -Infinity),
      wake: this.wake,
      fail: (error) => this.context.fail(error),
    })
    if (!this.instance.node.hasLocalWatermark || !reader.readOtherPartitions) return
    this.otherPartitions = new OtherPartitionsProbe(this.context.operatorId, {
      getRecordCount: () => this.instance.records,
      readMaxWatermark: async () =>
        Math.max(...(await reader.readOtherPartitions!()).map((record) => this.getWatermark(record))),
      wake: this.wake,
    })
  }

  beforePoll(): void {
    // The test driver's clock may start at 0, with records dated today.
    const reference = Math.max(Date.now(), this.context.clock.now(), this.maxTimestamp || 0)
    this.maxPlausibleTimestamp = Math.max(this.maxPlausibleTimestamp, reference + this.eventTime.maxFutureSkewMs)
    this.watermarks.recordPollTime()
  }

  /** Updates `progress`, between polls. Returns whether a paused partition has resumed. */
  update(isFinished: boolean): boolean {
    const { watermarks } = this
    if (!isFinished && !this.generatesWatermarks) return false
    if (isFinished) watermarks.end()
    const downstream = this.getDownstreamProgress()
    const hasResumed = !isFinished && watermarks.update(this.otherPartitions?.addTo(downstream) ?? downstream)
    this.progress = watermarks.progress
    const { cursor } = this.context
    const { watermark } = this.progress
    if (!isFinished && watermark > cursor.watermark) cursor.watermark = cursor.outputWatermark = watermark
    this.alarm.scheduleBy(watermarks.nextUpdateAt)
    if (!this.hasCheckedUnit) this.checkTimestampUnit()
    return hasResumed
  }

  /** Call at each barrier. */
  snapshot(): void {
    this.state?.update(this.generatesWatermarks ? [this.watermarks.snapshot()] : [])
  }

  close(): void {
    this.alarm.clear()
    this.otherPartitions?.close()
  }

  private async readNewestWatermark(reader: SourceReader): Promise<number> {
    // The timestamps of `assignTimestamps` cannot be computed from one record of the source.
    const record = this.advancesOnEmit ? await reader.readNewestRecord?.() : undefined
    return record === undefined ? -Infinity : this.getWatermark(record)
  }

  private getWatermark(record: UnreadRecord): number {
    const { timestampExtractor, maxOutOfOrdernessMs } = this.eventTime
    const timestamp = toEpochMillis(timestampExtractor ? timestampExtractor(record.value) : record.timestamp)
    // A record that is dated in the future says nothing about when a new partition's records will be dated.
    return timestamp <= this.context.clock.now() ? timestamp - maxOutOfOrdernessMs - 1 : -Infinity
  }

  /** Timestamps in seconds are valid, and would silently put all records into one window in 1970. */
  private checkTimestampUnit(): void {
    const { operatorId, subtaskIndex, log } = this.context
    const timestamp = this.maxTimestamp
    if (!Number.isFinite(timestamp) || this.instance.records === 0) return
    this.hasCheckedUnit = true
    const hint = describeTimestampUnit(timestamp)
    if (hint === '') return
    log.warn(
      { operator: operatorId, subtask: subtaskIndex },
      `Source '${operatorId}' has read a record dated ${formatTimestamp(timestamp)}${hint}`,
    )
  }
}
