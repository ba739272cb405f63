import type { Ownership } from '../../util/capabilities.ts'
import { compileReader, type ReadFunction } from './compile-reader.ts'
import type { LargeIntegers } from './large-integers.ts'
import { MAX_RECORD_BYTES } from './string-cache.ts'
import { parseJson } from './parse.ts'
import type { RawFieldPlan } from './raw-fields/plan.ts'
import { Scanner } from './scanner.ts'
import { Shape } from './shape.ts'

/** Generated code is slow until V8 optimizes it, so nothing is compiled for fewer records than this. */
const INITIAL_SAMPLE_COUNT = 256

// Estimated costs relative to `JSON.parse`. Counting instead of timing keeps the decision deterministic.
const GAIN_PER_RECORD_NS = 250
const GAIN_PER_BYTE_NS = 1
const COST_PER_FALLBACK_NS = 200
const COST_PER_MISMATCH_NS = 4000
const MAX_CREDIT_NS = 256 * COST_PER_MISMATCH_NS

const INITIAL_BACKOFF_RECORDS = 1024
const MAX_BACKOFF_RECORDS = 2 ** 20

/** The result of one compilation. `shape` may widen afterwards, and still covers every value that `read` returns. */
export interface CompiledReader {
  readonly shape: Shape
  readonly read: ReadFunction
}

/**
 * Reads JSON with code generated for the shape of the sampled records, and falls back to `JSON.parse` for records of
 * another shape. When fallbacks cost more than the generated code saves, it discards that code, backs off for an
 * exponentially growing number of records, and samples again.
 */
export class AdaptiveJsonReader implements Ownership {
  private readonly scanner: Scanner
  private shape: Shape
  private compiled: CompiledReader | undefined = undefined
  private lastRecordMatched = false
  private compiledChangeCount = -1
  /**
   * The number of samples between compilations. It doubles, so that a changing shape is recompiled less and less often.
   */
  private samplesPerCompilation = INITIAL_SAMPLE_COUNT
  private remainingSamples = INITIAL_SAMPLE_COUNT
  private creditNs = MAX_CREDIT_NS
  private remainingBackoffRecords = 0
  private nextBackoffRecords = INITIAL_BACKOFF_RECORDS

  /** With `rawFields`, a raw field is either a `RawJson` or its decoded value. `compile` is replaced only by tests. */
  constructor(
    private readonly largeIntegers: LargeIntegers = 'bigint',
    private readonly rawFields?: RawFieldPlan,
    private readonly compile = compileReader,
  ) {
    this.shape = new Shape(rawFields)
    this.scanner = new Scanner(largeIntegers)
  }

  /** The reader of the last record, if that matched the shape completely, with only finite numbers and no fallback. */
  get compiledReader(): CompiledReader | undefined {
    return this.lastRecordMatched ? this.compiled : undefined
  }

  /** False after a fallback, since a result of `JSON.parse` may be nested too deeply to serialize. */
  get isOwned(): boolean {
    return this.lastRecordMatched
  }

  /** Decodes the JSON in `bytes[start, end)`. Throws if it is not valid UTF-8 or JSON. */
  read(bytes: Buffer, start: number, end: number): unknown {
    this.lastRecordMatched = false
    if (end - start > MAX_RECORD_BYTES && !this.rawFields) return parseJson(bytes, start, end, this.largeIntegers)
    const { compiled, scanner } = this
    if (compiled) {
      try {
        const value = compiled.read(bytes, start, end)
        this.lastRecordMatched = scanner.fallbackCount === 0 && !scanner.hasIrregularValue
        this.addCredit(
          GAIN_PER_RECORD_NS + (end - start) * GAIN_PER_BYTE_NS - scanner.fallbackCount * COST_PER_FALLBACK_NS,
        )
        return value
      } catch {
        this.addCredit(-COST_PER_MISMATCH_NS)
      }
    }
    const value = parseJson(bytes, start, end, this.largeIntegers)
    if (this.remainingBackoffRecords > 0) this.remainingBackoffRecords--
    else this.addSample(value)
    return value
  }

  private addSample(value: unknown): void {
    const { shape } = this
    shape.widen(value)
    if (shape.counters.changeCount === this.compiledChangeCount || --this.remainingSamples > 0) return
    this.samplesPerCompilation = this.compiled ? this.samplesPerCompilation * 2 : INITIAL_SAMPLE_COUNT / 16
    this.remainingSamples = this.samplesPerCompilation
    this.compiledChangeCount = shape.counters.changeCount
    if (shape.isOpaque && !shape.rawFields?.check) this.startBackoff()
    else this.compiled = { shape, read: this.compile(shape, this.scanner) }
  }

  private addCredit(gainNs: number): void {
    this.creditNs = Math.min(this.creditNs + gainNs, MAX_CREDIT_NS)
    if (this.creditNs < 0) this.startBackoff()
  }

  private startBackoff(): void {
    this.remainingBackoffRecords = this.nextBackoffRecords
    this.nextBackoffRecords = Math.min(this.nextBackoffRecords * 2, MAX_BACKOFF_RECORDS)
    this.compiled = undefined
    this.shape = new Shape(this.rawFields)
    this.compiledChangeCount = -1
    this.remainingSamples = INITIAL_SAMPLE_COUNT
    this.creditNs = MAX_CREDIT_NS
  }
}
