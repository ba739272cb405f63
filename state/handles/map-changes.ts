import { type MapCell, NOT_FOUND } from '../cells/map-cell.ts'
import type { MapKeyId } from '../cells/map-keys.ts'
import { undoLog } from '../undo/undo-log.ts'

// The methods of `MapCell` that change it, each with its entry in the undo log.

export function addEntry(cell: MapCell, id: MapKeyId, storedValue: unknown, lastAccessTimestamp: number): void {
  cell.add(id, storedValue, lastAccessTimestamp)
  if (undoLog.isActive) undoLog.add(revertAddition, cell, id, undefined)
}

export function replaceEntry(
  cell: MapCell,
  slotIndex: number,
  storedValue: unknown,
  lastAccessTimestamp: number,
): void {
  if (undoLog.isActive) {
    const id = cell.getKeyId(slotIndex)
    const elapsedMs = lastAccessTimestamp - cell.getTimestamp(slotIndex)
    if (elapsedMs !== 0) undoLog.add(rewindTimestamp, cell, id, elapsedMs)
    undoLog.add(restoreValue, cell, id, cell.getValue(slotIndex))
  }
  cell.replace(slotIndex, storedValue, lastAccessTimestamp)
}

/** Returns whether the key existed. */
export function removeEntry(cell: MapCell, id: MapKeyId): boolean {
  if (!undoLog.isActive) return cell.remove(id)
  if (cell.find(id) === NOT_FOUND) return false
  undoLog.add(cell.removeReversibly(id), undefined, undefined, undefined)
  return true
}

function revertAddition(cell: MapCell, id: MapKeyId): void {
  cell.remove(id, false)
}

function restoreValue(cell: MapCell, id: MapKeyId, storedValue: unknown): void {
  const slotIndex = cell.find(id)
  cell.replace(slotIndex, storedValue, cell.getTimestamp(slotIndex))
}

/** The log holds a difference since, unlike a timestamp, that is a small integer and needs no allocation. */
function rewindTimestamp(cell: MapCell, id: MapKeyId, elapsedMs: number): void {
  const slotIndex = cell.find(id)
  cell.setTimestamp(slotIndex, cell.getTimestamp(slotIndex) - elapsedMs)
}
