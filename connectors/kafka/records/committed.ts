import type { Batch } from './batch.ts'
import { RecordCursor } from './cursor.ts'
import { BatchField, Attribute } from './layout.ts'

export interface AbortedTransaction {
  readonly producerId: number
  readonly firstOffset: number
}

const OUTCOMES = ['abort', 'commit'] as const

export type TransactionOutcome = (typeof OUTCOMES)[number]

/** How the transaction ended, if this batch marks the end of one. */
export function readTransactionOutcome(batch: Batch): TransactionOutcome | undefined {
  if (!(batch.attributes & Attribute.control)) return undefined
  if (batch.codecId !== 0) throw batch.createCorruptionError('it is a compressed control batch')
  const record = new RecordCursor().open(batch)
  if (!record.next()) return undefined
  if (record.keyEnd - record.keyStart < 4) throw batch.createCorruptionError('its control record has no type')
  return OUTCOMES[record.bytes.readInt16BE(record.keyStart + 2)]
}

/** The batches of one fetch that hold committed records. `aborted` is the list that came with them, in any order. */
export function filterCommittedBatches(batches: Batch[], aborted: readonly AbortedTransaction[]): Batch[] {
  const upcomingAborts = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset)
  const abortedProducerIds = new Set<number>()
  return batches.filter((batch) => {
    while (upcomingAborts.length > 0 && upcomingAborts.at(-1)!.firstOffset < batch.nextOffset)
      abortedProducerIds.add(upcomingAborts.pop()!.producerId)
    const isAborted =
      abortedProducerIds.size > 0 &&
      (batch.attributes & Attribute.transactional) !== 0 &&
      abortedProducerIds.has(batch.readInt64Field(BatchField.producerId))
    if (isAborted && readTransactionOutcome(batch) === 'abort')
      abortedProducerIds.delete(batch.readInt64Field(BatchField.producerId))
    return !isAborted && !(batch.attributes & Attribute.control) && batch.recordCount > 0
  })
}
