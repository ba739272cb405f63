import { checkFunction, checkName } from '../graph/checks.ts'
import type { Sink } from '../spi/sink.ts'
import type { ListStateDescriptors } from '../spi/state.ts'
import type { Stream } from './streams.ts'

/** Implements `sinkTo`, of streams and of tables. */
export function addSink<T, States extends ListStateDescriptors>(
  stream: Stream<T>,
  id: string,
  sink: Sink<T, States>,
  isTableInput = false,
): void {
  checkName(id, "sinkTo's first argument")
  checkFunction(sink?.open, `The open method of sink '${id}'`)
  const input = sink.keyBy ? stream.keyBy(sink.keyBy) : stream
  input.addOperator({ kind: 'sink', id, states: sink.state, connector: sink, isTableInput })
}
