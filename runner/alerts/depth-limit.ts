import { declareCapabilities, getCapabilities } from '../../core/util/capabilities.ts'
import type { Format } from '../../core/spi/format.ts'

/** Below the depth at which a record could not cross the job's `keyBy`, which would stop the job at every start. */
export const MAX_RECORD_DEPTH = 900

/** Returns a format that rejects a record that is nested more than `MAX_RECORD_DEPTH` deep as a bad record. */
export function limitDepth(format: Format<unknown>): Format<unknown> {
  const limited: Format<unknown> = {
    encode: (value, context) => format.encode(value, context),
    decode(bytes, start, end, context) {
      const record = format.decode(bytes, start, end, context)
      // Each level takes at least one byte, so most records need no traversal.
      if (end - start > MAX_RECORD_DEPTH && exceedsDepth(record, MAX_RECORD_DEPTH))
        throw new Error(`it is nested more than ${MAX_RECORD_DEPTH} levels deep`)
      return record
    },
  }
  return declareCapabilities(limited, { ownership: getCapabilities(format).ownership })
}

function exceedsDepth(value: unknown, maxDepth: number): boolean {
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return false
  if (maxDepth === 0) return true
  const children: unknown[] = Array.isArray(value) ? value : Object.values(value)
  return children.some((child) => exceedsDepth(child, maxDepth - 1))
}
