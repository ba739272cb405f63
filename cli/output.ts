import { isMap, isSet, isUint8Array } from 'node:util/types'
import { writeStandardOutput } from '../core/util/standard-output.ts'
import { escapeControlCharacters } from '../runner/monitor/control-characters.ts'
import type { Payload } from '../runner/tools/topics.ts'

export interface OutputOptions {
  json?: boolean
}

const NEVER_ABORTED = new AbortController().signal

export function print(text: string): Promise<void> {
  return writeStandardOutput(Buffer.from(text), NEVER_ABORTED)
}

export function printJson(value: unknown): Promise<void> {
  return print(`${JSON.stringify(value, replaceNonJsonValue, 2)}\n`)
}

/** Formats `rows` as lines with aligned columns. It widens `widths`, which can align the rows of several calls. */
export function formatTable(rows: readonly (readonly (string | number)[])[], widths: number[] = []): string {
  const cells = rows.map((row) => row.map((cell) => escapeControlCharacters(String(cell))))
  for (const row of cells)
    row.forEach((cell, index) => (widths[index] = Math.min(Math.max(widths[index] ?? 0, cell.length), 60)))
  const lines = cells.map((row) => row.map((cell, index) => cell.padEnd(widths[index]!)).join('  '))
  return lines.map((line) => `${line.trimEnd()}\n`).join('')
}

export function formatPayload(payload: Payload): string {
  if (payload === null) return '(none)'
  return typeof payload === 'string' ? payload : `base64:${payload.base64}`
}

/** Prints items incrementally: as table rows, or as one JSON array with one item per line. */
export class ListPrinter<Item> {
  count = 0

  constructor(
    private readonly options: OutputOptions,
    private readonly toRow: (item: Item) => (string | number)[],
  ) {}

  async add(items: readonly Item[]): Promise<void> {
    const formatJsonItem = (item: Item, index: number): string =>
      `${this.count + index === 0 ? '[' : ','}\n${JSON.stringify(item, replaceNonJsonValue)}`
    await print(this.options.json ? items.map(formatJsonItem).join('') : formatTable(items.map(this.toRow)))
    this.count += items.length
  }

  /** Ends the list. Prints `emptyMessage` to standard error if there were no items and the output is not JSON. */
  async end(emptyMessage: string): Promise<void> {
    if (this.options.json) await print(this.count === 0 ? '[]\n' : '\n]\n')
    else if (this.count === 0) console.error(emptyMessage)
  }
}

/** A `JSON.stringify` replacer for state values that JSON cannot represent. */
function replaceNonJsonValue(this: Record<string, unknown>, name: string, value: unknown): unknown {
  const original = this[name]
  if (isUint8Array(original)) return Buffer.from(original).toString('base64')
  if (typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value))) return String(value)
  if (isSet(value)) return [...value]
  if (!isMap(value)) return value
  return [...value.keys()].every((key) => typeof key === 'string') ? Object.fromEntries(value) : [...value]
}
