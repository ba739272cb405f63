import { ListCell, type ListFormat } from '../cells/list-cell.ts'
import { readPart, writeDelta, writePart } from '../operator/parts.ts'
import type { OffloadedCell } from './offloaded-cell.ts'
import type { TemporaryFile } from './temporary-file.ts'

/** Appending loads nothing; reading an offloaded item loads all. The file has the format of an operator state part. */
export class OffloadedList extends ListCell implements OffloadedCell {
  /** The index of the first item in `slots`. */
  private firstResidentIndex: number
  private fileItemCount: number

  constructor(
    source: ListCell,
    private readonly format: ListFormat,
    private readonly file: TemporaryFile,
    private readonly onLoad: () => void,
  ) {
    super(source.hasTtl)
    file.write(writePart(source, format))
    this.savedCount = this.firstResidentIndex = this.fileItemCount = source.length
  }

  override get length(): number {
    return this.firstResidentIndex + super.length
  }

  get residentFraction(): number {
    return super.length / this.length
  }

  get fileBytes(): number {
    return this.file.size
  }

  override getSlotIndex(index: number): number {
    if (index < this.firstResidentIndex) this.load()
    return super.getSlotIndex(index - this.firstResidentIndex)
  }

  unload(): void {
    const { length } = this
    this.savedCount = this.fileItemCount
    try {
      if (length > this.fileItemCount) this.file.write(writeDelta(this, this.format))
    } finally {
      this.savedCount = length
    }
    this.firstResidentIndex = this.fileItemCount = length
    this.slots = []
  }

  close(): void {
    this.file.close()
  }

  private load(): void {
    const loaded = readPart(this.file.read(0, this.file.size), this.format) as ListCell
    for (let index = this.firstResidentIndex; index < this.length; index++) {
      const slotIndex = this.getSlotIndex(index)
      loaded.push(this.getValue(slotIndex), this.getTimestamp(slotIndex))
    }
    this.adoptSlots(loaded)
    this.firstResidentIndex = 0
    this.onLoad()
  }
}
