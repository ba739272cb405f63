import { MAX_PENDING_SEQUENCES } from '../limits.ts'
import type { Group, GroupLogic, GroupOutput, Schedule } from './group.ts'

/** The offsets of a partial match's fields in `PartialMatches.matches`. An ordinal numbers a record of the group. */
const START_TIME = 0
const FIRST_ORDINAL = 1
const LAST_ORDINAL = 2
const MATCH_LENGTH = 3

/** A group's partial matches, of which there is at least one. An older one is never at an earlier step than a newer. */
export interface PartialMatches {
  /** Oldest first. */
  readonly matches: number[]
  /** For each step, the number of partial matches that wait for it. */
  readonly counts: number[]
  ordinal: number
}

/** Matches as Flink CEP does with `followedBy`, `notFollowedBy`, `within` and `skipPastLastEvent`. */
export class SequenceLogic implements GroupLogic {
  private readonly lastStep: number

  constructor(
    stepCount: number,
    private readonly endsWithAbsence: boolean,
    private readonly withinMs: number,
  ) {
    this.lastStep = stepCount - 1
  }

  getDeadline(group: Group): number {
    const partial = group.partialMatches
    return partial === undefined ? Infinity : partial.matches[START_TIME]! + this.withinMs
  }

  /** A partial match times out before the records of the same instant. If it waits for an absent step, it matches. */
  startInstant(group: Group, time: number, _hasRecords: boolean, output: GroupOutput): void {
    while (this.getDeadline(group) <= time) {
      const { matches, counts } = group.partialMatches!
      let count = 1
      if (this.endsWithAbsence && counts[this.lastStep]! > 0) {
        output.emitMatch(group, time)
        while (matches[count * MATCH_LENGTH + FIRST_ORDINAL]! <= matches[LAST_ORDINAL]!) count++
      }
      this.removeOldest(group, count)
    }
  }

  /** `stepMask` has a bit for each step that the record matches. */
  add(group: Group, time: number, stepMask: number, output: GroupOutput): void {
    const { lastStep } = this
    const waitingCount = group.partialMatches?.counts[lastStep] ?? 0
    if (stepMask & (1 << lastStep) && (waitingCount > 0 || lastStep === 0)) {
      if (!this.endsWithAbsence) {
        group.partialMatches = undefined
        return output.emitMatch(group, time)
      }
      this.removeOldest(group, waitingCount)
    }
    if (group.partialMatches === undefined && (stepMask & 1) === 0) return
    const partial = (group.partialMatches ??= this.createPartialMatches())
    partial.ordinal++
    if (stepMask & 1) this.startMatch(partial, time, output)
    // From the last step down, so that a record advances each partial match at most once.
    for (let step = lastStep - 1; step >= 0; step--) if (stepMask & (1 << step)) this.completeStep(partial, step)
  }

  endInstant(): void {}

  plan(group: Group, schedule: Schedule): void {
    schedule.wakeTime = this.getDeadline(group)
    schedule.margin = 0
  }

  getMarginUse(): number {
    return 0
  }

  private createPartialMatches(): PartialMatches {
    return { matches: [], counts: Array.from({ length: this.lastStep + 1 }, () => 0), ordinal: 0 }
  }

  private startMatch({ matches, counts, ordinal }: PartialMatches, time: number, output: GroupOutput): void {
    if (matches.length >= MAX_PENDING_SEQUENCES * MATCH_LENGTH)
      return output.reportError('sequence', `a group has ${MAX_PENDING_SEQUENCES} partial matches, which is the limit`)
    matches.push(time, ordinal, ordinal)
    counts[0] = 1
  }

  /** Moves the partial matches that wait for `step` to the next. */
  private completeStep({ matches, counts, ordinal }: PartialMatches, step: number): void {
    const movedCount = counts[step]!
    if (movedCount === 0) return
    let start = 0
    for (let later = step + 1; later < counts.length; later++) start += counts[later]!
    counts[step] = 0
    if (this.endsWithAbsence) {
      for (let index = start; index < start + movedCount; index++)
        matches[index * MATCH_LENGTH + LAST_ORDINAL] = ordinal
      counts[step + 1]! += movedCount
    } else {
      // Two at the same step would complete on the same record and fire once. The newer times out later, so it suffices.
      if (counts[step + 1]! > 0) matches.splice((start - 1) * MATCH_LENGTH, MATCH_LENGTH)
      counts[step + 1] = 1
    }
  }

  private removeOldest(group: Group, count: number): void {
    const { matches, counts } = group.partialMatches!
    matches.splice(0, count * MATCH_LENGTH)
    if (matches.length === 0) group.partialMatches = undefined
    for (let step = this.lastStep; count > 0; step--) {
      const removedCount = Math.min(count, counts[step]!)
      counts[step]! -= removedCount
      count -= removedCount
    }
  }
}
