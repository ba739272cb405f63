/** Gives a handle access to its cell, which is in the record of the selected key or in operator state. */
export interface Slot<Cell> {
  get(): Cell | undefined
  /** Undefined clears the state. Returns the previous cell. */
  set(cell: Cell | undefined): Cell | undefined
  /** Must be called after mutating the cell in place. */
  markChanged(): void
  /**
   * Adds the memory of a value that was just set to the cache's estimate. `isAddition` is false if it replaced another.
   */
  trackMemory(storedValue: unknown, isAddition: boolean): void
}

/** Reverts `Slot.set`, as an entry of the undo log. */
export function restoreCell(slot: Slot<unknown>, cell: unknown): void {
  slot.set(cell)
}
