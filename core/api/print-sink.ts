import type { Sink } from '../spi/sink.ts'
import { stringifyJson } from '../formats/json/stringify.ts'
import { formatRecord } from '../util/format-record.ts'
import { writeStandardOutput } from '../util/standard-output.ts'

/**
 * A sink that writes one line per record to standard output, at least once. A string is written as it is, and other
 * values as JSON where possible. With a parallelism above 1, each line starts with the number of its subtask, as in `2>
 * `.
 *
 * @example
 * ```ts
 * stream.sinkTo('console', printSink())
 * ```
 */
export function printSink<T = unknown>(): Sink<T> {
  return {
    description: 'Standard output',
    rerunnable: true,
    open({ subtaskIndex, parallelism, signal }) {
      const prefix = parallelism > 1 ? `${subtaskIndex + 1}> ` : ''
      let lines = ''
      return {
        write(value) {
          lines += `${prefix}${formatLine(value)}\n`
        },
        flush() {
          if (lines === '') return undefined
          const bytes = Buffer.from(lines)
          lines = ''
          return writeStandardOutput(bytes, signal)
        },
      }
    },
  }
}

function formatLine(value: unknown): string {
  if (typeof value === 'string') return value
  try {
    return stringifyJson(value)
  } catch {
    return formatRecord(value)
  }
}
