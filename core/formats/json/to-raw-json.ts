import { RawJson } from './raw-json.ts'
import { JsonWriter } from './writer.ts'

let idleWriter: JsonWriter | undefined

/**
 * Returns the JSON that `json()` writes for `value`, as a {@link RawJson}. `undefined` stays `undefined`.
 *
 * As the transform of a field in a zod schema, it marks a field that the job passes through. `json()` then checks the
 * field's bytes against its schema and keeps them, without creating its strings and objects.
 *
 * @example
 * const Order = z.object({ id: z.string(), customer: Customer.transform(toRawJson) })
 * kafkaSource({ topic: 'orders', format: json(Order) })
 */
export function toRawJson<T>(value: T): RawJson<Exclude<T, undefined>> | Extract<T, undefined>
export function toRawJson(value: unknown): RawJson | undefined {
  if (value === undefined) return undefined
  const writer = idleWriter ?? new JsonWriter()
  // A getter in the value may call this function too.
  idleWriter = undefined
  try {
    const encoded = writer.writeToSharedBuffer(value)
    return new RawJson((typeof encoded === 'string' ? Buffer.from(encoded) : (encoded as Buffer)).toString('latin1'))
  } finally {
    idleWriter = writer
  }
}
