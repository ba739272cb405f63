import { isSameKeyPartitioning, type KeyPartitioning } from '../../core/api/key-partitioning.ts'
import type { ListState } from '../../core/spi/state.ts'
import { listKeyGroups } from '../../state/key-groups.ts'
import { createKeyGroupSelector } from '../../state/partition-groups.ts'
import type { Cursor } from '../operators/cursor.ts'
import type { Emit } from '../operators/operator.ts'

/** The watermark that only the keys of some key groups have reached. It is stored. */
export interface GroupWatermark {
  readonly partitioning: KeyPartitioning
  readonly firstGroup: number
  readonly lastGroup: number
  readonly watermark: number
}

/** A subtask's first element is a number: a watermark that the input of all subtasks has reached. */
export type SavedWatermark = number | GroupWatermark

/**
 * Saves and restores the watermark of one subtask of an operator with timers.
 *
 * An operator whose input skips the repartition topic has a watermark of its own on each subtask. After a rescale,
 * one subtask may hold keys of several. The highest of their watermarks would make records late, and the lowest would
 * reopen windows. So its watermark starts anew from its input, and until that has caught up, each record is handled
 * under the watermark that its key had reached.
 */
export class SavedWatermarks {
  /** The watermark that all keys of the subtask have reached. */
  readonly restored: number
  private readonly common: number
  private readonly ownGroups: Omit<GroupWatermark, 'watermark'> | undefined
  /** Those above `restored`. */
  private pending: GroupWatermark[]

  /** `localPartitioning` is set if the subtask has a watermark of its own. */
  constructor(
    private readonly state: ListState<SavedWatermark> | undefined,
    localPartitioning: KeyPartitioning | undefined,
    subtask: number,
    parallelism: number,
  ) {
    const groups = listKeyGroups(subtask, parallelism)
    const [firstGroup, lastGroup] = [groups[0]!, groups.at(-1)!]
    this.ownGroups = localPartitioning && { partitioning: localPartitioning, firstGroup, lastGroup }
    const saved = state?.get() ?? []
    const isComparable = (each: GroupWatermark): boolean => isSameKeyPartitioning(each.partitioning, localPartitioning)
    const relevant = saved
      .filter((each) => typeof each !== 'number')
      .filter((each) => !isComparable(each) || (each.firstGroup <= lastGroup && each.lastGroup >= firstGroup))
    const covering = relevant.filter(
      (each) => isComparable(each) && each.firstGroup <= firstGroup && each.lastGroup >= lastGroup,
    )
    this.common = Math.max(...saved.filter((each) => typeof each === 'number'))
    this.restored = Math.max(this.common, ...covering.map(({ watermark }) => watermark))
    // Several subtasks may have saved a copy of one element.
    const distinct = new Map(relevant.map((each) => [JSON.stringify(each), each])).values()
    this.pending = distinct.filter(({ watermark }) => watermark > this.restored).toArray()
  }

  /** Returns `handle` itself unless some keys have reached a higher watermark than `restored`. */
  wrapHandler(handle: Emit, cursor: Cursor): Emit {
    if (this.pending.length === 0) return handle
    const maxWatermark = Math.max(...this.pending.map(({ watermark }) => watermark))
    const byPartitioning = Map.groupBy(this.pending, ({ partitioning }) => JSON.stringify(partitioning)).values()
    const lookups = Array.from(byPartitioning, (ranges) => ({
      ranges,
      selectGroup: createKeyGroupSelector(ranges[0]!.partitioning),
    }))
    return (value) => {
      const { key, watermark } = cursor
      if (key === undefined || watermark >= maxWatermark) return handle(value)
      for (const { ranges, selectGroup } of lookups) {
        const group = selectGroup(key)
        for (const range of ranges) {
          if (group >= range.firstGroup && group <= range.lastGroup)
            cursor.watermark = Math.max(cursor.watermark, range.watermark)
        }
      }
      try {
        handle(value)
      } finally {
        cursor.watermark = watermark
      }
    }
  }

  snapshot(currentWatermark: number): void {
    const watermark = Math.max(currentWatermark, this.restored)
    this.pending = this.pending.filter((each) => each.watermark > watermark)
    const own = this.ownGroups ? [this.common, { ...this.ownGroups, watermark }] : [watermark]
    this.state?.update([...own, ...this.pending])
  }
}
