import { ByteWriter } from '../../core/util/bytes.ts'
import { SpillFile } from '../../runtime/in-flight/spill-file.ts'
import { ValueDecoder, ValueEncoder } from '../../state/codec/index.ts'
import type { KeyRecord } from '../../state/editing/key-record.ts'
import { getOperatorKeyGroup } from '../../state/partition-groups.ts'
import type { EditableOperator } from './editable-operators.ts'

/** All key groups together buffer 128 times this. */
const MAX_BUFFERED_BYTES = 100_000

interface StagedGroup {
  readonly encoder: ValueEncoder
  /** Each reads one codec message back from the temporary file. */
  readonly spilledChunks: (() => Buffer)[]
}

/** Sorts records by key group, in a temporary file, so that an import holds one key group in memory at a time. */
export class StagedRecords implements Disposable {
  private readonly stagedGroups = new Map<number, StagedGroup>()
  private readonly operators: EditableOperator[] = []
  private readonly spillFile = new SpillFile()

  get groups(): ReadonlySet<number> {
    return new Set(this.stagedGroups.keys())
  }

  add(operator: EditableOperator, record: KeyRecord): void {
    if (!this.operators.includes(operator)) this.operators.push(operator)
    const group = getOperatorKeyGroup(operator.schema, record.key)
    const { encoder, spilledChunks } = this.stagedGroups.getOrInsertComputed(group, createGroup)
    const { out } = encoder
    out.varint(this.operators.indexOf(operator))
    encoder.writeGraph(record)
    if (out.length < MAX_BUFFERED_BYTES) return
    spilledChunks.push(this.spillFile.append(out.view()))
    // A new buffer, since a large record may have grown this one.
    this.stagedGroups.set(group, { ...createGroup(), spilledChunks })
  }

  /** Visits the records of `group` in the order in which they were added. */
  forEach(group: number, visit: (operator: EditableOperator, record: KeyRecord) => void): void {
    const { encoder, spilledChunks } = this.stagedGroups.get(group)!
    for (const readChunk of [...spilledChunks, () => encoder.out.view()]) {
      const bytes = readChunk()
      const decoder = new ValueDecoder(bytes)
      while (decoder.position < bytes.length) visit(this.operators[decoder.varint()]!, decoder.read() as KeyRecord)
    }
  }

  [Symbol.dispose](): void {
    this.spillFile.close()
  }
}

function createGroup(): StagedGroup {
  return { encoder: new ValueEncoder(new ByteWriter()), spilledChunks: [] }
}
