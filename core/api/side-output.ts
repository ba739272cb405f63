/** Identifies a stream that an operator emits beside its main output. */
export interface SideOutput<T> {
  /** Tags with the same name identify the same side output. */
  readonly name: string
  /** Carries the record type. It is never set. */
  readonly value?: T
}

/**
 * Creates a tag for `context.output`, `getSideOutput`, `lateData` and `futureData`.
 *
 * @example
 * ```ts
 * const negative = sideOutput<number>('negative')
 * const checked = numbers.process('check', {
 *   processElement(value, context, out: Collector<number>) {
 *     if (value < 0) context.output(negative, value)
 *     else out.collect(value)
 *   },
 * })
 * checked.getSideOutput(negative).print()
 * ```
 */
export function sideOutput<T>(name: string): SideOutput<T> {
  return { name }
}
