/** Reverts one change. It is a plain function with arguments, so that logging a change allocates nothing. */
type Undo = (a: never, b: never, c: never) => void

const SLOTS_PER_CHANGE = 4
/** A record that makes more changes cannot be rolled back. */
export const MAX_UNDO_CHANGES = 1_000_000
/** A longer log is released when it ends. A shorter one is overwritten by later records. */
const MAX_RETAINED_SLOTS = 256

/** The state changes of the record that is being processed, for a job with `onError: 'dead-letter'`. */
class UndoLog {
  /** Code that changes state must call `add` while this is set. */
  isActive = false
  /** Differs for each call of `begin`. */
  transactionId = 0
  /** Set if changes that are expensive to log or to check must be too. It is valid while `isActive` is set. */
  isStrict = false
  /** Set if the log ended at a change that strict mode would have logged. */
  needsStrictMode = false
  private slots: unknown[] = []
  private length = 0

  begin(isStrict = false): void {
    this.isActive = true
    this.isStrict = isStrict
    this.needsStrictMode = false
    this.transactionId = (this.transactionId + 1) & 0x3fff_ffff
  }

  /** Has `rollBack` call `undo(a, b, c)`, after the later changes are reverted and with the same key selected. */
  add<A, B, C>(undo: (a: A, b: B, c: C) => void, a: A, b: B, c: C): void {
    const { slots, length } = this
    if (length === MAX_UNDO_CHANGES * SLOTS_PER_CHANGE) return this.commit()
    if (!this.isActive) return
    // Most records log what the last one did, and a comparison costs less than a store's write barrier.
    if (slots[length] !== undo) slots[length] = undo
    if (slots[length + 1] !== a) slots[length + 1] = a
    slots[length + 2] = b
    if (c !== undefined || slots[length + 3] !== undefined) slots[length + 3] = c
    this.length = length + SLOTS_PER_CHANGE
  }

  /** Keeps the changes. Call it early at a change that cannot be reverted. */
  commit(): void {
    if (this.length > MAX_RETAINED_SLOTS) this.slots = []
    this.isActive = false
    this.length = 0
  }

  /** Ends the log at a change that only strict mode can revert. */
  abandon(): void {
    this.needsStrictMode = !this.isStrict
    this.commit()
  }

  /** Has `runChecks` call `check`, which throws if a changed value cannot be stored. Only for strict mode. */
  addCheck(check: () => void): void {
    this.add(skipCheck, check, undefined, undefined)
  }

  /** Call when the handler has returned. */
  runChecks(): void {
    const { slots } = this
    for (let index = 0; index < this.length; index += SLOTS_PER_CHANGE)
      if (slots[index] === skipCheck) (slots[index + 1] as () => void)()
  }

  /** Reverts the changes since `begin`, newest first. */
  rollBack(): void {
    const { slots, length } = this
    this.commit()
    for (let index = length - SLOTS_PER_CHANGE; index >= 0; index -= SLOTS_PER_CHANGE) {
      ;(slots[index] as Undo)(slots[index + 1] as never, slots[index + 2] as never, slots[index + 3] as never)
    }
  }
}

/** Marks an entry of the log as a check, which has nothing to revert. */
function skipCheck(_check: () => void): void {}

/** One log serves the thread, since handlers are synchronous and their output is passed on only after the commit. */
export const undoLog = new UndoLog()

/** Reverts a `push`, as an entry of the undo log. */
export function truncateArray(array: unknown[], length: number): void {
  array.length = length
}

/** Reverts an assignment, as an entry of the undo log. */
export function setProperty<Target, Name extends keyof Target>(target: Target, name: Name, value: Target[Name]): void {
  target[name] = value
}

/** Has a rollback restore all elements of `array`. Call it before the array is changed. */
export function logArray(array: unknown[]): void {
  if (undoLog.isActive) undoLog.add(restoreArray, array, array.slice(), undefined)
}

function restoreArray(array: unknown[], elements: readonly unknown[]): void {
  array.length = 0
  for (const element of elements) array.push(element)
}
