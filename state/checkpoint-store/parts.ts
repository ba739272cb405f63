import { ByteWriter, copyBytes } from '../../core/util/bytes.ts'
import { KEY_GROUPS } from '../key-groups.ts'
import type { OperatorStatePart, SavedState } from '../snapshot.ts'
import type { SectionInput } from './files/format.ts'
import type { FileReader } from './files/reader.ts'
import type { FileWriter } from './files/writer.ts'
import { type Checkpoint, getPartFiles, type PartEntry } from './manifest.ts'

// A part's bytes are the concatenation of its base file, its delta files and its section in the manifest's own file.

/** A part up to this size is repeated in each manifest file. A larger one is written once, to its own file. */
const MAX_INLINE_BYTES = 16 * 1024
/** The same limit for the newest deltas of a part that has a file. */
const MAX_INLINE_DELTA_BYTES = 2048
/**
 * A new delta file is merged with the previous one unless that is this many times as large, so a part has O(log n)
 * files.
 */
const DELTA_FILE_RATIO = 2

export interface StoredPart {
  readonly entry: PartEntry
  readonly inline?: Uint8Array
  /** The contents of `entry.deltaFiles`, which are merged without reading them back. */
  readonly deltas?: readonly Uint8Array[]
}

/** Returns `previous` with `changed` applied: a whole part replaces the earlier one, and a delta is appended to it. */
export async function storeParts(
  changed: readonly OperatorStatePart[],
  writer: FileWriter,
  previous: readonly StoredPart[] = [],
): Promise<StoredPart[]> {
  const parts = new Map(previous.map((part) => [getPartKey(part.entry), part]))
  const stored = changed.map(async (part) =>
    part.isDelta ? appendDelta(parts.get(getPartKey(part)), part, writer) : storeWhole(part, writer),
  )
  for (const part of await Promise.all(stored)) parts.set(getPartKey(part.entry), part)
  return [...parts.values()]
}

export function createInlineSections(parts: readonly StoredPart[], checkpointId: number): SectionInput[] {
  return parts.flatMap(({ inline }, position) =>
    inline ? { key: KEY_GROUPS + position, changedAt: checkpointId, bytes: inline } : [],
  )
}

/** Reads the operator state of a checkpoint, or only that of the operators that `isSelected` accepts. */
export async function readSaved(
  reader: FileReader,
  { name, manifest }: Checkpoint,
  isSelected: (operatorId: string) => boolean = () => true,
): Promise<SavedState> {
  const readSection = async (file: string, key: number): Promise<Buffer> => reader.section(await reader.open(file), key)
  const parts = manifest.parts.map(async (entry, position) => {
    if (!isSelected(entry.operatorId)) return []
    const sections = getPartFiles(entry).map((file) => readSection(file, KEY_GROUPS))
    if (entry.file === undefined || entry.hasInlineDelta) sections.push(readSection(name, KEY_GROUPS + position))
    const bytes = concatBytes(await Promise.all(sections))
    return { operatorId: entry.operatorId, name: entry.name, subtask: entry.subtask, bytes }
  })
  return { parallelism: manifest.parallelism, operators: manifest.operators, parts: (await Promise.all(parts)).flat() }
}

async function storeWhole(part: OperatorStatePart, writer: FileWriter): Promise<StoredPart> {
  const { operatorId, name, subtask, bytes } = part
  const entry = { operatorId, name, subtask, size: bytes.length }
  if (bytes.length <= MAX_INLINE_BYTES) return { entry, inline: copyBytes(bytes) }
  return { entry: { ...entry, file: await writePartFile(bytes, writer) } }
}

async function appendDelta(
  base: StoredPart | undefined,
  delta: OperatorStatePart,
  writer: FileWriter,
): Promise<StoredPart> {
  if (!base) throw new Error(`Part ${getPartKey(delta)} has a delta but no base`)
  let bytes = base.inline ? concatBytes([base.inline, delta.bytes]) : copyBytes(delta.bytes)
  if (base.entry.file === undefined) return storeWhole({ ...delta, bytes }, writer)
  const entry = { ...base.entry, size: base.entry.size + delta.bytes.length }
  if (bytes.length <= MAX_INLINE_DELTA_BYTES)
    return { ...base, entry: { ...entry, hasInlineDelta: true }, inline: bytes }
  const deltas = [...(base.deltas ?? [])]
  while (deltas.length > 0 && deltas.at(-1)!.length < DELTA_FILE_RATIO * bytes.length) {
    bytes = concatBytes([deltas.pop()!, bytes])
  }
  const deltaFiles = [...(entry.deltaFiles ?? []).slice(0, deltas.length), await writePartFile(bytes, writer)]
  return { entry: { ...entry, deltaFiles, hasInlineDelta: false }, deltas: [...deltas, bytes] }
}

function writePartFile(bytes: Uint8Array, writer: FileWriter): Promise<string> {
  return writer.write(writer.createName('part'), null, [{ key: KEY_GROUPS, changedAt: writer.checkpointId, bytes }])
}

function getPartKey({ operatorId, name, subtask }: PartEntry | OperatorStatePart): string {
  return JSON.stringify([operatorId, name, subtask])
}

/** Unlike `Buffer.concat`, never uses Node's pool, so the result can be transferred to another thread. */
function concatBytes(sources: readonly Uint8Array[]): Buffer {
  const out = new ByteWriter(sources.reduce((sum, source) => sum + source.length, 0))
  for (const source of sources) out.raw(source)
  return out.buffer
}
