import { parseJson } from './parse.ts'

declare const valueType: unique symbol
/**
 * The key of the text, which is written to the output unchecked. Code that rewrites the fields of a record does not see a
 * symbol. Deep equality compares it, unlike a private field, and it costs nothing, unlike freezing.
 */
const LATIN1 = Symbol('latin1')

/**
 * An immutable value of type `T` in the form of its JSON bytes, which `json()` writes without encoding them again.
 * `toRawJson` creates one. It can be kept in state, and be part of any record.
 *
 * @example
 * const payload: RawJson<{ level: number }> = toRawJson({ level: 40 })
 * payload.parse().level // 40
 * payload.toString() // '{"level":40}'
 */
export class RawJson<T = unknown> {
  declare readonly [valueType]?: T
  private readonly [LATIN1]: string

  constructor(latin1: string) {
    this[LATIN1] = latin1
  }

  /**
   * Not part of the API: the UTF-8 of the compact JSON text, one character for each byte. Such a string is created
   * without decoding, and retains no buffer.
   */
  get latin1(): string {
    return this[LATIN1]
  }

  get [Symbol.toStringTag](): string {
    return 'RawJson'
  }

  /** Decodes the bytes as `json()` does. Each call returns a new value. */
  parse(): T {
    const bytes = Buffer.from(this.latin1, 'latin1')
    return parseJson(bytes, 0, bytes.length) as T
  }

  /** Returns the JSON text, which has no whitespace outside strings. */
  toString(): string {
    return Buffer.from(this.latin1, 'latin1').toString()
  }

  /** Makes `JSON.stringify` write the JSON text. */
  toJSON(): unknown {
    return JSON.parse(this.toString(), keepLargeNumber)
  }

  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return `RawJson ${this.toString()}`
  }
}

/**
 * Returns the decoded value if `value` is a {@link RawJson}, and otherwise `value`.
 *
 * @example
 * unwrapRawJson(toRawJson('a')) // 'a'
 */
export function unwrapRawJson(value: unknown): unknown {
  return value instanceof RawJson ? value.parse() : value
}

/** `JSON.rawJSON` accepts only primitives, so it cannot hold the whole text. */
function keepLargeNumber(_: string, value: unknown, context?: { source?: string }): unknown {
  const mayBeRounded = typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER
  return mayBeRounded ? JSON.rawJSON(context!.source!) : value
}
