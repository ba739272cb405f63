import { RawValue } from '../handles/raw-handles.ts'
import type { Slot } from '../handles/slot.ts'
import { undoLog } from '../undo/undo-log.ts'
import type { EncodedEntries } from './encoded-entries.ts'
import { ABSENT } from './entries.ts'
import type { KeyScope } from './key-scope.ts'
import type { Column } from './layout.ts'
import type { Text } from './open-record.ts'

/** A raw value of an operator with `EncodedEntries`. It decodes nothing that the caller does not read. */
export class EncodedValue<V> extends RawValue<V> {
  constructor(
    slot: Slot<V>,
    private readonly column: Column,
    private readonly scope: KeyScope,
    private readonly entries: EncodedEntries,
  ) {
    super(slot)
  }

  override value(): V | undefined {
    return this.entries.get(this.scope.peek(), this.column.position) as V | undefined
  }

  override update(value: V): void {
    const { entries, scope, column } = this
    const entry = scope.peek()
    if (undoLog.isActive || !entries.isEncoding || entries.isResident(entry)) return super.update(value)
    if (value !== undefined || entries.has(entry, column.position)) scope.write(column, value)
  }

  override clear(): void {
    this.update(undefined as V)
  }

  /** For a state of strings, in which no value is the empty string. The result is valid until the next state access. */
  getText(this: EncodedValue<string>): Text {
    return this.entries.getEncodedText(this.scope.peek(), this.column.position) ?? this.value() ?? ''
  }

  /** Replaces the characters `[from, to)` of `getText` with `insertion`. */
  spliceText(this: EncodedValue<string>, from: number, to: number, insertion: string): void {
    const { scope, column } = this
    const entry = scope.peek()
    if (!undoLog.isActive && entry > ABSENT && this.entries.isEncoding) {
      scope.markChanged(column)
      if (this.entries.spliceText(entry, column.position, from, to, insertion)) return
    }
    const text = this.value() ?? ''
    // `join` creates a flat string.
    const spliced = [text.slice(0, from), insertion, text.slice(to)].join('')
    if (spliced === '') this.clear()
    else this.update(spliced)
  }
}
