import { copyBytes } from '../../../core/util/bytes.ts'
import type { GroupRows, Rows } from '../../../core/spi/backend.ts'
import { RowReader } from '../../../core/util/rows.ts'
import { KEY_GROUPS } from '../../key-groups.ts'
import type { SectionInput } from '../files/format.ts'
import type { FileWriter } from '../files/writer.ts'
import type { KeyedRows, Layer, LayerSize } from '../manifest.ts'

/** A large layer is split into files of about this size, since each file is buffered in memory. */
const FILE_BYTES = 4 * 1024 * 1024
const NO_ROWS: LayerSize = { bytes: 0, values: 0, tombstones: 0 }

/** Writes a layer to `rows` files, one key group at a time, in ascending order. */
export class LayerWriter {
  private readonly files: Layer['files'][number][] = []
  private size = NO_ROWS
  private sections: SectionInput[] = []
  private pendingBytes = 0

  constructor(private readonly writer: FileWriter) {}

  /** Whether it refers to rows that it has not written yet. */
  get hasPendingRows(): boolean {
    return this.sections.length > 0
  }

  /** Lets the caller release the rows that it has added. */
  copyPendingRows(): void {
    this.sections = this.sections.map((section) => ({ ...section, bytes: copyBytes(section.bytes) }))
  }

  async add(group: number, changedAt: number, rows: Rows): Promise<void> {
    if (rows.length === 0) return
    this.size = addRows(this.size, rows)
    // Merged rows are a view of a buffer as large as all the inputs, so a small result is copied.
    const bytes = rows.length * 2 < rows.buffer.byteLength ? copyBytes(rows) : rows
    this.sections.push({ key: group, changedAt, bytes })
    this.pendingBytes += rows.length
    if (this.pendingBytes >= FILE_BYTES) await this.flush()
  }

  /** Returns the layer, or an empty array if it has no rows. */
  async finish(): Promise<Layer[]> {
    await this.flush()
    return this.files.length > 0 ? [{ ...this.size, upTo: this.writer.checkpointId, files: this.files }] : []
  }

  private async flush(): Promise<void> {
    const { sections, writer } = this
    if (sections.length === 0) return
    this.sections = []
    this.pendingBytes = 0
    this.files.push({
      name: await writer.write(writer.createName('rows'), null, sections),
      lastGroup: sections.at(-1)!.key,
    })
  }
}

/** Writes a base layer without history: every key group counts as changed by `writer.checkpointId`. */
export async function writeBase(writer: FileWriter, readRows: (group: number) => Promise<Rows>): Promise<KeyedRows> {
  const layer = new LayerWriter(writer)
  for (let group = 0; group < KEY_GROUPS; group++) await layer.add(group, writer.checkpointId, await readRows(group))
  const changedAt = Array<number>(KEY_GROUPS).fill(writer.checkpointId)
  const changedBy = Array<number>(KEY_GROUPS).fill(writer.owner)
  return { layers: await layer.finish(), changedAt, changedBy, completeAfter: changedAt }
}

/** Writes the changes to `groups` as the newest layer, one key group at a time, so that they need not fit in memory. */
export async function writeChanges(
  writer: FileWriter,
  keyed: KeyedRows,
  groups: ReadonlySet<number>,
  readChanges: (group: number) => Promise<Rows>,
): Promise<KeyedRows> {
  const layer = new LayerWriter(writer)
  const changedAt = [...keyed.changedAt]
  const changedBy = [...keyed.changedBy]
  for (const group of [...groups].sort((a, b) => a - b)) {
    await layer.add(group, writer.checkpointId, await readChanges(group))
    changedAt[group] = writer.checkpointId
    changedBy[group] = writer.owner
  }
  return { ...keyed, layers: [...keyed.layers, ...(await layer.finish())], changedAt, changedBy }
}

/** Adds one checkpoint's `changes` as the newest layer. The returned sections belong in the manifest file, `name`. */
export function addChanges(
  keyed: KeyedRows,
  changes: readonly GroupRows[],
  { owner, checkpointId }: FileWriter,
  name: string,
): { keyed: KeyedRows; sections: SectionInput[] } {
  const changed = changes.filter(({ rows }) => rows.length > 0).sort((a, b) => a.group - b.group)
  if (changed.length === 0) return { keyed, sections: [] }
  const changedAt = [...keyed.changedAt]
  const changedBy = [...keyed.changedBy]
  let size = NO_ROWS
  for (const { group, rows } of changed) {
    if (changedAt[group] === checkpointId)
      throw new Error(`Key group ${group} occurs twice in checkpoint ${checkpointId}`)
    changedAt[group] = checkpointId
    changedBy[group] = owner
    size = addRows(size, rows)
  }
  const layer = { ...size, upTo: checkpointId, files: [{ name, lastGroup: changed.at(-1)!.group }] }
  return {
    keyed: { ...keyed, layers: [...keyed.layers, layer], changedAt, changedBy },
    sections: changed.map(({ group, rows }) => ({ key: group, changedAt: checkpointId, bytes: rows })),
  }
}

export function sumLayerSizes(layers: readonly LayerSize[]): LayerSize {
  return layers.reduce(
    (sum, { bytes, values, tombstones }) => ({
      bytes: sum.bytes + bytes,
      values: sum.values + values,
      tombstones: sum.tombstones + tombstones,
    }),
    NO_ROWS,
  )
}

function addRows({ bytes, values, tombstones }: LayerSize, rows: Rows): LayerSize {
  for (const row = new RowReader(rows); row.next();) {
    if (row.hasValue) values++
    else tombstones++
  }
  return { bytes: bytes + rows.length, values, tombstones }
}
