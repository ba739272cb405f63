import type { Delivery } from '../../core/spi/destination.ts'
import { hasCode } from '../../core/util/errors.ts'
import type { Connection } from './connection.ts'
import { ServerTimeoutError } from './errors.ts'
import type { ProgressTable, Refusal } from './progress-table.ts'
import type { RowLimit } from './row-limit.ts'
import type { RowWriter } from './row-writer.ts'

const MAX_REASON_LENGTH = 1000

/** The parts of one subtask's session that delivery uses. */
export interface Session {
  readonly connection: Connection
  readonly progressTable: ProgressTable
  readonly rowWriter: RowWriter
  readonly rowLimit: RowLimit
}

/**
 * Applies a batch exactly once, normally in one transaction. After a refusal it halves the range of each transaction
 * until it has isolated the refused row, so that all rows before that one are applied in order.
 */
export async function deliverBatch(session: Session, delivery: Delivery): Promise<void> {
  const { recordCount } = delivery.batch
  const { rowLimit } = session
  let rangeSize = recordCount
  for (let start = 0; start < recordCount;) {
    if (!delivery.isPending(start)) {
      start++
      continue
    }
    delivery.signal.throwIfAborted()
    const end = Math.min(start + rangeSize, start + rowLimit.maxRowCount, recordCount)
    const startedAt = performance.now()
    try {
      await applyRange(session, delivery, start, end)
      rowLimit.onCommit(end - start, performance.now() - startedAt)
      rangeSize *= 2
    } catch (error) {
      if (error instanceof ServerTimeoutError && end - start > 1) {
        rowLimit.onTimeout(end - start, performance.now() - startedAt)
        continue
      }
      if (!hasCode(error, 'OUTPUT_REFUSED')) throw error
      rangeSize = Math.ceil((end - start) / 2)
      if (end - start > 1) continue
      const reason = error.message.slice(0, MAX_REASON_LENGTH).toWellFormed()
      if (delivery.toleratesRefusal) await applyRange(session, delivery, start, end, reason)
      else delivery.refuse(start, reason)
    }
    rangeSize = Math.min(rangeSize, recordCount)
  }
}

/** With `refusalReason`, records the row at `start` as refused instead of writing it. */
async function applyRange(
  { connection, progressTable, rowWriter }: Session,
  delivery: Delivery,
  start: number,
  end: number,
  refusalReason?: string,
): Promise<void> {
  const { batch, replayPosition } = delivery
  const { writerId } = batch
  const startPosition = batch.position + start
  const [endPosition, refusals] = await connection.runTransaction(async (): Promise<[number, Refusal[]]> => {
    const appliedPosition = await progressTable.lock(writerId)
    if (appliedPosition > startPosition) {
      const position = Math.min(appliedPosition, batch.position + batch.recordCount)
      // These include refusals whose dead letters a crash has discarded.
      return [position, await progressTable.listRefusals(writerId, startPosition, position)]
    }
    const refusal = refusalReason === undefined ? undefined : { position: startPosition, reason: refusalReason }
    await (refusal ? progressTable.addRefusal(writerId, refusal) : rowWriter.write(batch, start, end))
    progressTable.update(writerId, batch.position + end, replayPosition)
    return [batch.position + end, refusal ? [refusal] : []]
  })
  for (const { position, reason } of refusals) delivery.refuse(position - batch.position, reason)
  delivery.acknowledge(start, endPosition - batch.position)
}
