import { unionListState } from '../../core/api/state-descriptors.ts'
import { createStagedSink } from '../../core/delivery/staged-sink.ts'
import type { DestinationWriter, StagedBatch } from '../../core/spi/destination.ts'
import type { Sink, SinkContext } from '../../core/spi/sink.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { resolveRefusalOptions } from '../kafka/sink/refusal-options.ts'
import { Connection, peers } from './connection.ts'
import { parseRows } from './copy-text.ts'
import { deliverBatch } from './deliver.ts'
import { checkOptions, type PostgresSinkOptions } from './options.ts'
import { ProgressTable } from './progress-table.ts'
import { RecordEncoder } from './record-encoder.ts'
import { RowEncoder, type RowShape } from './row-encoder.ts'
import { RowLimit } from './row-limit.ts'
import { RowWriter } from './row-writer.ts'
import { inspectTable, type Table } from './table.ts'

/** Rows that are sent as parameters are parsed first, which blocks the event loop. */
const MAX_PARSED_ROWS = 100_000

const state = { $writtenColumns: unionListState<string>() }
type Context = SinkContext<typeof state>

/**
 * Writes records to a PostgreSQL table, exactly once, after their checkpoint has committed. Without `key` it inserts.
 * With `key` it upserts, and applies a table's deletions. It requires the package `pg`.
 *
 * @example
 * orders.sinkTo('orders', postgresSink({ url: process.env.DATABASE_URL!, table: 'orders', key: ['id'] }))
 */
export function postgresSink<T>(options: PostgresSinkOptions<T>): Sink<T> {
  checkOptions(options)
  peers.assertInstalled('postgresSink()', ['pg'])
  const description = `PostgreSQL table ${options.table}`
  return createStagedSink<T, typeof state>({
    description,
    endpoints: [description],
    state,
    ...resolveRefusalOptions(options, 'postgresSink'),
    async validate(context) {
      using connection = new Connection(options, context.signal)
      const table = await checkTable(connection, options, context)
      await new ProgressTable(connection, table.schema, context).checkAccess()
    },
    open: (context) => openWriter(options, context),
  })
}

async function openWriter<T>(options: PostgresSinkOptions<T>, context: Context): Promise<DestinationWriter<T>> {
  using cleanup = new DisposableStack()
  const connection = cleanup.use(new Connection(options, context.signal))
  const table = await checkTable(connection, options, context)
  const progressTable = new ProgressTable(connection, table.schema, context)
  await progressTable.prepare()
  const writtenColumns = new Set(context.state.$writtenColumns.get())
  const encoder = new RecordEncoder(options, table, new RowEncoder(table, options.key ?? [], writtenColumns))
  const rowWriter = new RowWriter(connection, table, options.key, writtenColumns)
  const rowLimit = new RowLimit(table.supportsCopy && !options.key ? Infinity : MAX_PARSED_ROWS)
  const resources = cleanup.move()
  return {
    encode: (record, out) => encoder.encode(record, out),
    deliver: (delivery) => deliverBatch({ connection, progressTable, rowWriter, rowLimit }, delivery),
    describeRecord: (batch, index) => ({ value: describeRow(batch, index) }),
    snapshotState: () => context.state.$writtenColumns.update(writtenColumns),
    close: () => resources.dispose(),
  }
}

function checkTable<T>(
  connection: Connection,
  { table, key }: PostgresSinkOptions<T>,
  context: Context,
): Promise<Table> {
  if (!context.isTableInput || key) return inspectTable(connection, table, key)
  throw new MillraceError('INVALID_OPTION', "To receive a table, postgresSink needs the key columns, as in key: ['id']")
}

/** Returns JSON with the text of each column. A deletion has its key columns and `$deleted`. */
function describeRow(batch: StagedBatch, index: number): string {
  const { operation, columns } = JSON.parse(batch.getLabel(index)) as RowShape
  const [fields] = parseRows(batch.getBytes(index))
  const row = Object.fromEntries(columns.map((name, fieldIndex) => [name, fields![fieldIndex]]))
  return JSON.stringify(operation === 'delete' ? { ...row, $deleted: true } : row)
}
