import { operatorListState } from '../api/state-descriptors.ts'
import type { Destination } from '../spi/destination.ts'
import type { Sink, SinkContext, SinkWriter } from '../spi/sink.ts'
import type { ListState, ListStateDescriptors } from '../spi/state.ts'
import { Backoff } from '../util/backoff.ts'
import { Backlog, type SavedBacklog } from './backlog.ts'
import { DeliveryLoop } from './delivery-loop.ts'
import { RefusalHandler } from './refusals.ts'
import { StagedWriter } from './staged-writer.ts'

/**
 * Creates a sink that stages each checkpoint's records in that checkpoint, and delivers them in order after it has
 * committed. So the destination receives only committed output, and an outage of any length loses nothing. The sink
 * retries, applies backpressure, and handles refused records. It declares the state `backlog`.
 *
 * @example
 * const sink = createStagedSink<string>({
 *   description: 'The audit service',
 *   open: () => ({
 *     encode(line, out) {
 *       out.raw(Buffer.from(`${line}\n`))
 *       return ''
 *     },
 *     async deliver({ batch, acknowledge }) {
 *       await upload(`${batch.writerId}-${batch.position}`, batch.getBytes(0, batch.recordCount))
 *       acknowledge(0, batch.recordCount)
 *     },
 *   }),
 * })
 */
export function createStagedSink<T, States extends ListStateDescriptors = ListStateDescriptors>(
  destination: Destination<T, States>,
): Sink<T> {
  const { description, endpoints, keyBy, deadLetterSink } = destination
  return {
    description,
    endpoints,
    keyBy,
    state: { ...destination.state, backlog: operatorListState<SavedBacklog>() },
    commitLog: deadLetterSink?.commitLog,
    deliversAfterCommit: true,
    async validate(context) {
      await retryIfRestored(context, description, async () => destination.validate?.(context as SinkContext<States>))
      await (await deadLetterSink?.open(context))?.close?.()
    },
    open: (context) => openWriter(destination as Destination<T>, context),
  }
}

async function openWriter<T>(destination: Destination<T>, context: SinkContext): Promise<SinkWriter<T>> {
  const { description, maxBacklog = Infinity } = destination
  const backlog = new Backlog(context.state.backlog as ListState<SavedBacklog>, context, maxBacklog)
  await using cleanup = new AsyncDisposableStack()
  const refusals = new RefusalHandler(destination, context, await destination.deadLetterSink?.open(context))
  cleanup.defer(() => refusals.close())
  const writer = await retryIfRestored(context, description, async () => destination.open(context))
  cleanup.defer(() => writer.close?.())
  context.gauge('sink_backlog_records', () => backlog.recordCount)
  const loop = new DeliveryLoop(writer, backlog, refusals, context, description)
  // No subtask reads a record until all are open, so restored records precede the newer ones of their keys everywhere.
  if (backlog.isRedistributed || !destination.startsWithBacklog) await loop.drain()
  cleanup.move()
  return new StagedWriter(writer, backlog, refusals, loop, context)
}

/** At a job's first start, `UNREACHABLE` more likely means a wrong address than an outage. */
async function retryIfRestored<Result>(
  context: SinkContext,
  description: string,
  action: () => Promise<Result>,
): Promise<Result> {
  const backoff = new Backoff(context, description, context.isRestored ? Infinity : 0)
  for (;;) {
    try {
      return await action()
    } catch (error) {
      await backoff.waitBeforeRetry(error)
    }
  }
}
