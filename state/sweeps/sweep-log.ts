import type { KeySelection } from '../../core/api/process-function.ts'
import { unionListState, valueState } from '../../core/api/state-descriptors.ts'
import type { Key, StateHandles } from '../../core/spi/state.ts'
import { copyDetached } from '../codec/index.ts'
import { SWEEP_SEQUENCE_STATE } from '../keyed/layout.ts'
import { truncateArray, undoLog } from '../undo/undo-log.ts'
import { ReplayFilter, type SavedPositions } from './replay-filter.ts'
import { findIndexAfter, SweepIndex } from './sweep-index.ts'
import { getKeyRank, RANK_END } from './sweep-order.ts'
import type { SweepRange } from './sweep-range.ts'

/** One call of `applyToKeyedState`. */
export interface SweepRequest extends KeySelection {
  readonly value: unknown
  /** The timestamp of the broadcast record, or NaN. */
  readonly timestamp: number
  /** The operator's watermark at the time of the call. */
  readonly watermark: number
}

/** A request that some keys of a range of key groups have not had. It is stored. */
export interface Sweep extends SweepRequest, SweepRange {
  /** Increases with each request that a key group gets. */
  readonly sequence: number
}

/** The cursor in one key group. It is stored. */
export interface GroupProgress {
  readonly group: number
  /** All keys have had the sweeps up to this sequence number. */
  completed: number
  /** The keys below `rank` have had the sweeps up to this sequence number. */
  target: number
  rank: number
}

/** The element of `$sweepProgress` that one subtask stores. */
export interface SavedProgress {
  readonly sequence: number
  readonly groups: readonly GroupProgress[]
  readonly positions: SavedPositions
}

/** The states of an operator that sweeps its keys. After a rescale, each subtask keeps what concerns its key groups. */
export const sweepStates = {
  [SWEEP_SEQUENCE_STATE]: valueState<number>(),
  $sweeps: unionListState<Sweep>(),
  $sweepProgress: unionListState<SavedProgress>(),
}

type SweepLogHandles = StateHandles<Omit<typeof sweepStates, typeof SWEEP_SEQUENCE_STATE>>

/** Returns the sequence number up to which the cursor of its key group has applied sweeps to `key`. */
export function getCursorSequence({ completed, target, rank }: GroupProgress, key: Key): number {
  return rank > 0 && getKeyRank(key) < rank ? target : completed
}

/** The pending sweeps of one operator in one subtask, and how far they have got in each key group. */
export class SweepLog {
  /** In order of sequence number. */
  sweeps: Sweep[]
  /** The highest sequence number so far. */
  sequence: number
  /** In order of key group. */
  private readonly progress: GroupProgress[]
  private readonly replayFilter: ReplayFilter
  private readonly index = new SweepIndex()
  /** How many of `sweeps` are in the state, or undefined if it must be replaced. */
  private savedCount: number | undefined = undefined
  private isChanged = true

  /** `groups` is a contiguous range. See `ReplayFilter` for `hasOwnInput`. */
  constructor(
    private readonly handles: SweepLogHandles,
    private readonly groups: readonly number[],
    hasOwnInput: boolean,
  ) {
    const [firstGroup, lastGroup] = [groups[0]!, groups.at(-1)!]
    const saved = handles.$sweepProgress.get()
    const savedByGroup = new Map(saved.flatMap((item) => item.groups).map((progress) => [progress.group, progress]))
    this.sequence = Math.max(0, ...saved.map(({ sequence }) => sequence))
    this.progress = groups.map((group) => savedByGroup.get(group) ?? { group, completed: 0, target: 0, rank: 0 })
    this.replayFilter = new ReplayFilter(
      groups,
      saved.map(({ positions }) => positions),
      hasOwnInput,
    )
    this.sweeps = handles.$sweeps
      .get()
      .map((sweep) => ({
        ...sweep,
        firstGroup: Math.max(sweep.firstGroup, firstGroup),
        lastGroup: Math.min(sweep.lastGroup, lastGroup),
      }))
      .filter((sweep) => sweep.firstGroup <= sweep.lastGroup)
      .sort((a, b) => a.sequence - b.sequence)
  }

  /**
   * Adds a copy of the `request` that the broadcast record at `origin` and `position` made, unless `hasKeys` is false.
   * Throws `UNSTORABLE_VALUE` if its value cannot be stored.
   */
  add(request: SweepRequest, origin: string, position: number, hasKeys: boolean): void {
    const copy = copyDetached(request)
    const ranges = this.replayFilter.admitRecord(origin, position)
    this.isChanged = true
    if (!hasKeys) return
    const sequence = ++this.sequence
    if (undoLog.isActive) undoLog.add(truncateArray, this.sweeps, this.sweeps.length, undefined)
    for (const range of ranges) this.sweeps.push({ ...copy, sequence, ...range })
  }

  /** See `getCursorSequence`. */
  getAppliedSequence(key: Key, group: number): number {
    return getCursorSequence(this.progress[group - this.groups[0]!]!, key)
  }

  /** Returns the pending sweeps that select `key`, in order of sequence number. */
  getSweeps(key: Key): readonly Sweep[] {
    this.index.update(this.sweeps)
    return this.index.getSweeps(key)
  }

  /** Returns the first key group that is behind `target`. One whose cursor has moved keeps its earlier target. */
  selectGroup(target: number): Readonly<GroupProgress> | undefined {
    const progress = this.progress.find(({ completed }) => completed < target)
    if (progress?.rank === 0) progress.target = target
    return progress
  }

  /** Records that the keys of `group` below `rank` have had the sweeps up to its target. */
  advanceCursor(group: number, rank: number): void {
    const progress = this.progress[group - this.groups[0]!]!
    progress.rank = rank % RANK_END
    if (rank === RANK_END) progress.completed = progress.target
    this.isChanged = true
  }

  /** Removes the sweeps up to `sequence`, which all keys must have had. */
  removeThrough(sequence: number): void {
    this.sweeps = this.sweeps.slice(findIndexAfter(this.sweeps, sequence))
    this.index.update(this.sweeps)
    this.savedCount = undefined
    this.isChanged = true
  }

  /** Brings the operator states up to date. */
  snapshot(): void {
    if (!this.isChanged) return
    const { handles, sweeps, savedCount, sequence } = this
    if (savedCount === undefined) handles.$sweeps.update(sweeps)
    else handles.$sweeps.addAll(sweeps.slice(savedCount))
    handles.$sweepProgress.update([{ sequence, groups: this.progress, positions: this.replayFilter.snapshot() }])
    this.savedCount = sweeps.length
    this.isChanged = false
  }
}
