import { copyGraph } from '../../../state/codec/index.ts'
import { undoLog } from '../../../state/undo/undo-log.ts'
import { searchPairs, type Pairs, type Timeline } from '../../time/timeline.ts'
import type { WindowContents } from './windows.ts'

/** The running merges of the slices on one side of a pivot, going away from it. */
class PartialMerges {
  /** A slice's distance from the pivot, and the merge of all up to it. */
  readonly merges: Pairs = []
  /** `merges` covers the slices at a smaller distance than this. */
  coveredDistance = 0

  /** The merge of the slices nearer than `distance`. */
  getMergeWithin(distance: number): unknown {
    const index = searchPairs(this.merges, distance, false)
    return index === 0 ? undefined : this.merges[index - 1]
  }

  invalidateFrom(distance: number): void {
    if (distance < 0 || distance >= this.coveredDistance) return
    this.merges.length = searchPairs(this.merges, distance, false)
    this.coveredDistance = distance
  }
}

type Pivots = Map<number, { readonly before: PartialMerges; readonly after: PartialMerges }>

/**
 * Merges the slices of a window. Each window holds one multiple of its size, its pivot, and all windows with that pivot
 * share the running merges on both sides of it; so a window costs three merges however many slices it has.
 *
 * Running merges are kept only in memory, and only for keys with many slices. The order of merging is the same without
 * them, so not even a floating-point sum depends on a restart or an eviction.
 */
export class SliceMerger {
  private readonly pivotsByTimeline = new WeakMap<object, Pivots>()

  constructor(
    private readonly slices: Timeline<unknown>,
    private readonly contents: WindowContents,
    private readonly size: number,
  ) {}

  /** An accumulator that shares nothing with the slices, or undefined if the window is empty. */
  mergeWindow(start: number): unknown {
    const pivot = (Math.floor(start / this.size) + 1) * this.size
    const end = start + this.size
    const { identity } = this.slices
    if (identity === undefined) return this.mergeUncached(start, pivot, end)
    if (undoLog.isActive) undoLog.add(discardMerges, this.pivotsByTimeline, identity, undefined)
    let pivots = this.pivotsByTimeline.get(identity)
    if (!pivots) this.pivotsByTimeline.set(identity, (pivots = new Map()))
    let sides = pivots.get(pivot)
    if (!sides) pivots.set(pivot, (sides = { before: new PartialMerges(), after: new PartialMerges() }))
    return this.merge(this.mergeBefore(sides.before, pivot, start), this.mergeAfter(sides.after, pivot, end))
  }

  invalidateSlice(slice: number): void {
    this.pivots?.forEach(({ before, after }, pivot) => {
      before.invalidateFrom(pivot - 1 - slice)
      after.invalidateFrom(slice - pivot)
    })
  }

  /** Call once no window that starts before `time` will be merged again. */
  removeBefore(time: number): void {
    const { pivots } = this
    if (pivots) for (const pivot of pivots.keys()) if (pivot <= time) pivots.delete(pivot)
  }

  private get pivots(): Pivots | undefined {
    const { identity } = this.slices
    return identity && this.pivotsByTimeline.get(identity)
  }

  private mergeUncached(start: number, pivot: number, end: number): unknown {
    const { slices } = this
    const before = this.mergeBackwards(slices.seek(start), pivot)
    let after: unknown
    for (let time = slices.seek(pivot); time < end; time = slices.next()) {
      after = this.merge(after, copyGraph(slices.value))
    }
    return this.merge(before, after)
  }

  /** Recurses no deeper than a page has slices. */
  private mergeBackwards(time: number, pivot: number): unknown {
    if (time >= pivot) return undefined
    return this.merge(copyGraph(this.slices.value), this.mergeBackwards(this.slices.next(), pivot))
  }

  private mergeBefore(side: PartialMerges, pivot: number, start: number): unknown {
    const { slices } = this
    if (side.coveredDistance < pivot - start) {
      const missing: [number, unknown][] = []
      for (let time = slices.seek(start); time < pivot - side.coveredDistance; time = slices.next()) {
        missing.push([pivot - 1 - time, slices.value])
      }
      for (const [distance, slice] of missing.reverse()) {
        side.merges.push(distance, this.merge(copyGraph(slice), copyGraph(side.merges.at(-1))))
      }
      side.coveredDistance = pivot - start
    }
    return copyGraph(side.getMergeWithin(pivot - start))
  }

  private mergeAfter(side: PartialMerges, pivot: number, end: number): unknown {
    const { slices } = this
    for (let time = slices.seek(pivot + side.coveredDistance); time < end; time = slices.next()) {
      side.merges.push(time - pivot, this.merge(copyGraph(side.merges.at(-1)), copyGraph(slices.value)))
    }
    side.coveredDistance = Math.max(side.coveredDistance, end - pivot)
    return copyGraph(side.getMergeWithin(end - pivot))
  }

  private merge(earlier: unknown, later: unknown): unknown {
    if (earlier === undefined) return later
    return later === undefined ? earlier : this.contents.merge(earlier, later)
  }
}

/** The running merges may include a record that is rolled back. */
function discardMerges(pivotsByTimeline: WeakMap<object, Pivots>, identity: object): void {
  pivotsByTimeline.delete(identity)
}
