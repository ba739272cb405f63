import type { FlowControl } from './flow-control.ts'

/** Counted for every record, which also bounds the record count of a batch. */
const MIN_RECORD_BYTES = 400
const LARGE_RECORD_BYTES = 16 * 1024
/** The number of consecutive records that are measured at the start, and after a large record. */
const EXACT_RECORD_COUNT = 256
const MEAN_SAMPLE_INTERVAL = 16
const BYTES_PER_VALUE = 16
const MAX_VISITED_VALUES = 4096

/** Reports the size of the records that enter one channel or sink. While they are small it measures a random sample. */
export class SizeSampler {
  private interval = 1
  private recordsUntilSample = 1
  private exactRecordsLeft = EXACT_RECORD_COUNT

  constructor(private readonly flow: FlowControl) {}

  add(value: unknown): void {
    if (--this.recordsUntilSample === 0) this.measure(value)
  }

  private measure(value: unknown): void {
    const byteCount = estimateBytes(value)
    this.flow.countBytes(Math.max(byteCount, MIN_RECORD_BYTES) * this.interval)
    this.exactRecordsLeft = byteCount > LARGE_RECORD_BYTES ? EXACT_RECORD_COUNT : Math.max(this.exactRecordsLeft - 1, 0)
    this.interval = this.exactRecordsLeft > 0 ? 1 : Math.ceil(MEAN_SAMPLE_INTERVAL * (0.5 + Math.random()))
    this.recordsUntilSample = this.interval
  }
}

/** Approximate memory of any value, also a cyclic one. It visits about `maxValues` values, and extrapolates. */
export function estimateBytes(value: unknown, maxValues = MAX_VISITED_VALUES): number {
  if (typeof value === 'string') return BYTES_PER_VALUE + value.length
  if (typeof value !== 'object' || value === null) return BYTES_PER_VALUE
  const flatBytes =
    maxValues >= 1 && value.constructor === Object ? estimateFlatBytes(value as Record<string, unknown>) : undefined
  return flatBytes ?? estimateObjectBytes(value, maxValues)
}

/** Returns undefined if a field is an object. It needs no array of the values. */
function estimateFlatBytes(fields: Record<string, unknown>): number | undefined {
  let byteCount = BYTES_PER_VALUE
  for (const name in fields) {
    const field = fields[name]
    if (typeof field === 'object' && field !== null) return undefined
    byteCount += typeof field === 'string' ? BYTES_PER_VALUE + field.length : BYTES_PER_VALUE
  }
  return byteCount
}

function estimateObjectBytes(value: object, maxValues: number): number {
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return BYTES_PER_VALUE + value.byteLength
  if (maxValues < 1) return BYTES_PER_VALUE
  const children = getChildren(value)
  const visitCount = Math.min(children.length, Math.ceil(maxValues))
  let byteCount = 0
  for (let index = 0; index < visitCount; index++) {
    byteCount += estimateBytes(children[index], maxValues / (visitCount + 1))
  }
  return BYTES_PER_VALUE + (visitCount === 0 ? 0 : (byteCount * children.length) / visitCount)
}

function getChildren(value: object): readonly unknown[] {
  if (Array.isArray(value)) return value
  if (value instanceof Map) return [...value.keys(), ...value.values()]
  return value instanceof Set ? [...value] : Object.values(value)
}
