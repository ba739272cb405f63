import type { TimerService } from '../../core/api/process-function.ts'
import type { MutableState } from '../../core/spi/state.ts'
import { createGroup, Group, HEADER_LENGTH, ID, LAST_TIME, type Status } from './group.ts'

/** The state of one key. */
export interface KeyState {
  /** The time of the key's only timer, or Infinity. It is at or before the wake time of every group. */
  timer: number
  /** Sorted by id. */
  readonly groups: Group[]
}

/**
 * Most keys have one group, which has nothing but its `numbers`. Those then stand for the key's state, so a record needs
 * no other object, and the key's timer is at the group's wake time.
 */
export type StoredKeyState = KeyState | number[] | GroupSummary

/**
 * Stands for a key's only group if that has no queue, window or wake time, as the open alert of a plain threshold. There
 * can be millions, and a whole header would take twice the memory.
 */
type GroupSummary = [id: number, status: Status, since: number, value: number, time: number]

export function toKeyState(stored: StoredKeyState | undefined): KeyState {
  if (stored === undefined) return { timer: Infinity, groups: [] }
  if (!Array.isArray(stored)) return stored
  const group = isSummary(stored) ? expandSummary(stored) : new Group(stored)
  return { timer: group.wakeTime, groups: [group] }
}

/** Returns undefined if there is no group. `keyState` must not be used again, unless it is the result. */
export function toStoredKeyState(keyState: KeyState): StoredKeyState | undefined {
  const { groups, timer } = keyState
  if (groups.length !== 1) return groups.length === 0 ? undefined : keyState
  const group = groups[0]!
  if (group.overflow !== undefined || group.partialMatches !== undefined || timer !== group.wakeTime) return keyState
  if (group.numbers.length > HEADER_LENGTH || timer !== Infinity) return group.numbers
  return [group.id, group.status, group.since, group.value, group.time]
}

/** Whether the key has the group with `id`. */
export function hasGroup(stored: StoredKeyState | undefined, id: number): boolean {
  return Array.isArray(stored) ? stored[ID] === id : findNumbers(stored, id) !== undefined
}

/** Returns the `numbers` of the group with `id`, unless there is none or it is a summary. */
export function findNumbers(stored: StoredKeyState | undefined, id: number): number[] | undefined {
  const numbers = Array.isArray(stored) ? stored : stored?.groups[searchById(stored.groups, id)]?.numbers
  return numbers !== undefined && !isSummary(numbers) && numbers[ID] === id ? numbers : undefined
}

/** Returns the index of the group with `id`, which it adds if there is none. */
export function findOrAddGroup({ groups }: KeyState, id: number): number {
  const index = searchById(groups, id)
  if (index === groups.length || groups[index]!.id !== id) groups.splice(index, 0, createGroup(id))
  return index
}

/** Stores a changed `keyState`, and moves the key's timer to `time`. Infinity deletes the timer. */
export function saveKeyState(
  keyState: KeyState,
  time: number,
  state: MutableState<StoredKeyState>,
  timerService: TimerService,
): void {
  if (time !== keyState.timer) {
    if (keyState.timer !== Infinity) timerService.deleteEventTimeTimer(keyState.timer)
    if (time !== Infinity) timerService.registerEventTimeTimer(time)
    keyState.timer = time
  }
  state.set(toStoredKeyState(keyState))
}

function isSummary(numbers: number[]): numbers is GroupSummary {
  return numbers.length < HEADER_LENGTH
}

function expandSummary([id, status, since, value, time]: GroupSummary): Group {
  const group = createGroup(id)
  group.status = status
  group.since = since
  group.value = value
  group.time = group.numbers[LAST_TIME] = time
  return group
}

/** Returns the index of the first of `groups` whose id is at least `id`. */
function searchById(groups: readonly Group[], id: number): number {
  let low = 0
  for (let high = groups.length; low < high;) {
    const middle = (low + high) >> 1
    if (groups[middle]!.id < id) low = middle + 1
    else high = middle
  }
  return low
}
