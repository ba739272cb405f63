import { Copier, copyGraph, encodeValue } from '../codec/index.ts'
import { type Fields, getObjectKind, setField } from '../codec/storable.ts'
import { undoLog } from './undo-log.ts'

/** An accumulator with a larger encoding is not copied for each input. */
const MAX_COPIED_BYTES = 512
/** A history is renewed after one input for each this many bytes, so the amortized cost of its copies is constant. */
const BYTES_PER_LOGGED_INPUT = 64
const ADDS_PER_SIZE_CHECK = 127
const MAX_SIMPLE_DEPTH = 4

type Add = (input: unknown, accumulator: unknown) => unknown

/** An earlier copy of a large accumulator, and the inputs that were added to it since. */
interface History {
  readonly base: object
  readonly inputs: unknown[]
  readonly maxInputCount: number
}

/**
 * Lets the undo log revert an accumulator that a user's function changes in place. A small one is copied before each
 * change. A large one is rebuilt from an earlier copy, by adding the inputs since then again.
 */
export class AccumulatorGuard {
  private readonly copier = new Copier()
  private histories: WeakMap<object, History> | undefined
  private addsUntilSizeCheck = 0

  constructor(private readonly add: Add) {}

  /** Call before each `add(input, accumulator)`. `input` must be storable. */
  prepareAdd(input: unknown, accumulator: unknown): void {
    if (typeof accumulator !== 'object' || accumulator === null) return
    if (undoLog.isActive) this.logAdd(input, accumulator)
    else this.histories?.delete(accumulator)
  }

  /**
   * Call with the result of each `add`. Throws `UNSTORABLE_VALUE` for one that a checkpoint would refuse, if it is
   * small or the log is strict.
   */
  checkResult(accumulator: unknown): void {
    if (!undoLog.isActive || (!undoLog.isStrict && this.histories?.has(accumulator as object))) return
    if (!isSimpleValue(accumulator, 0)) copyGraph(accumulator)
  }

  /** Call before any other change, such as a merge. Returns the copy that it made. */
  prepareChange(accumulator: unknown): object | undefined {
    if (typeof accumulator !== 'object' || accumulator === null) return undefined
    this.histories?.delete(accumulator)
    if (!undoLog.isActive) return undefined
    try {
      const copy = isFlatObject(accumulator) ? { ...accumulator } : this.copier.copyGraph(accumulator)
      undoLog.add(this.restoreCopy, accumulator, copy, undefined)
      return copy
    } catch {
      // An earlier record has made it unstorable, which the next checkpoint reports.
      undoLog.abandon()
      return undefined
    }
  }

  private logAdd(input: unknown, accumulator: object): void {
    const history = this.histories?.get(accumulator)
    if (history && history.inputs.length < history.maxInputCount) return this.logInput(input, accumulator, history)
    const base = this.prepareChange(accumulator)
    if (base === undefined || (!history && this.addsUntilSizeCheck-- > 0)) return
    const byteCount = encodeValue(base).length
    this.addsUntilSizeCheck = byteCount > MAX_COPIED_BYTES ? 0 : ADDS_PER_SIZE_CHECK
    if (byteCount <= MAX_COPIED_BYTES) return
    const renewed = { base, inputs: [], maxInputCount: byteCount / BYTES_PER_LOGGED_INPUT }
    ;(this.histories ??= new WeakMap()).set(accumulator, renewed)
    this.logInput(input, accumulator, renewed)
  }

  private logInput(input: unknown, accumulator: object, history: History): void {
    undoLog.add(this.replayHistory, accumulator, history, history.inputs.length)
    history.inputs.push(copyGraph(input))
  }

  private readonly restoreCopy = (accumulator: object, copy: object): void => {
    this.histories?.delete(accumulator)
    replaceContents(accumulator, copy)
  }

  private readonly replayHistory = (accumulator: object, { base, inputs }: History, inputCount: number): void => {
    let rebuilt: unknown = copyGraph(base)
    inputs.length = inputCount
    for (const input of inputs) rebuilt = this.add(copyGraph(input), rebuilt)
    this.restoreCopy(accumulator, rebuilt as object)
  }
}

function isFlatObject(value: object): boolean {
  if (value.constructor !== Object) return false
  for (const name in value) if (typeof (value as Fields)[name] === 'object') return false
  return true
}

/** A check without allocation, which only storable values pass. Deeply nested ones fail it too. */
function isSimpleValue(value: unknown, depth: number): boolean {
  if (typeof value !== 'object') return typeof value !== 'function' && typeof value !== 'symbol'
  if (value === null) return true
  if (++depth > MAX_SIMPLE_DEPTH) return false
  const kind = getObjectKind(value)
  if (kind === 'plain' || kind === 'bare') {
    for (const name in value) {
      const field = (value as Fields)[name]
      if (typeof field !== 'number' && !isSimpleValue(field, depth)) return false
    }
  } else if (kind === 'array' || kind === 'Set' || kind === 'Map') {
    for (const element of value as Iterable<unknown>) if (!isSimpleValue(element, depth)) return false
  }
  return kind !== undefined
}

/** Makes `target` equal to `source`, an object of the same kind, and keeps its identity. */
function replaceContents(target: object, source: object): void {
  switch (getObjectKind(target)) {
    case 'array':
      ;(target as unknown[]).length = 0
      Object.assign(target, source)
      ;(target as unknown[]).length = (source as unknown[]).length
      return
    case 'Map':
      ;(target as Map<unknown, unknown>).clear()
      return (source as Map<unknown, unknown>).forEach((value, key) =>
        (target as Map<unknown, unknown>).set(key, value),
      )
    case 'Set':
      ;(target as Set<unknown>).clear()
      return (source as Set<unknown>).forEach((value) => (target as Set<unknown>).add(value))
    case 'Date':
      return void (target as Date).setTime((source as Date).getTime())
    case 'binary':
      return toBytes(target).set(toBytes(source))
    default:
      if (Object.isFrozen(target)) return
      for (const name of Object.keys(target)) delete (target as Fields)[name]
      for (const [name, value] of Object.entries(source)) setField(target as Fields, name, value)
  }
}

function toBytes(binary: object): Uint8Array {
  return ArrayBuffer.isView(binary)
    ? new Uint8Array(binary.buffer, binary.byteOffset, binary.byteLength)
    : new Uint8Array(binary as ArrayBuffer)
}
