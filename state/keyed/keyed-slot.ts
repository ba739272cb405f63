import type { StateFormat } from '../cells/cell-format.ts'
import { restoreCell, type Slot } from '../handles/slot.ts'
import type { KeyCache } from './key-cache.ts'
import type { KeyScope } from './key-scope.ts'
import type { Column } from './layout.ts'
import { ByteWriter } from '../../core/util/bytes.ts'
import { ValueEncoder } from '../codec/index.ts'
import { estimateBytes } from '../codec/memory-estimate.ts'
import { wrapStateError } from '../labels.ts'
import { undoLog } from '../undo/undo-log.ts'

/** One state's cell in the record of the selected key. */
export class KeyedSlot implements Slot<unknown> {
  private readonly sizeEstimator: SizeEstimator

  constructor(
    private readonly column: Column<StateFormat>,
    private readonly scope: KeyScope,
    /** Defined if the cache is bounded, in which case memory must be tracked. */
    private readonly boundedCache: KeyCache | undefined,
    /** Called when this state changes from empty to non-empty for a key. */
    private readonly onCreate: (() => void) | undefined,
  ) {
    this.sizeEstimator = new SizeEstimator(column.label)
  }

  get(): unknown {
    return this.scope.read(this.column)
  }

  set(cell: unknown): unknown {
    const previous = this.get()
    const isNew = previous === undefined
    if (isNew && cell === undefined) return undefined
    if (undoLog.isActive) undoLog.add(restoreCell, this, previous, undefined)
    this.scope.write(this.column, cell)
    if (isNew) this.onCreate?.()
    return previous
  }

  markChanged(): void {
    this.scope.markChanged(this.column)
  }

  trackMemory(storedValue: unknown, isAddition: boolean): void {
    if (this.boundedCache === undefined) return
    const entry = this.scope.peek()
    if (this.boundedCache.encodedEntries?.hasPendingResize(entry)) return
    const estimatedBytes = this.sizeEstimator.estimate(storedValue)
    // The size of the replaced item is unknown, but the entry is at least as large as its newest item.
    const growth = isAddition ? estimatedBytes : estimatedBytes - this.boundedCache.entries.getBytes(entry)
    if (growth > 0) this.boundedCache.grow(entry, growth)
  }
}

const MIN_WRITES_PER_SAMPLE = 64
/** Larger items are sampled less often, so that the cost per write stays constant. */
const BYTES_PER_SKIPPED_WRITE = 256

const scratch = new ByteWriter()

/** Estimates the memory of a state's new items. Objects are sampled periodically, and assumed to be of similar size. */
class SizeEstimator {
  private average = 0
  private writesUntilSample = 0

  constructor(private readonly label: string) {}

  estimate(storedValue: unknown): number {
    if (typeof storedValue !== 'object')
      return estimateBytes(typeof storedValue === 'string' ? storedValue.length : 0, 1)
    if (ArrayBuffer.isView(storedValue)) return estimateBytes(storedValue.byteLength, 1)
    if (this.writesUntilSample-- <= 0) this.sample(storedValue)
    return this.average
  }

  private sample(storedValue: unknown): void {
    const encoder = new ValueEncoder(scratch)
    scratch.length = 0
    try {
      encoder.writeGraph(storedValue)
    } catch (error) {
      throw wrapStateError(this.label, 'UNSTORABLE_VALUE', error)
    }
    // The estimate rises immediately, since an underestimate lets memory exceed the budget.
    this.average = Math.max(encoder.estimatedBytes, Math.ceil((this.average + encoder.estimatedBytes) / 2))
    this.writesUntilSample = MIN_WRITES_PER_SAMPLE + encoder.estimatedBytes / BYTES_PER_SKIPPED_WRITE
  }
}
