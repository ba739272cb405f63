import type { Sink, SinkWriter } from '../../core/spi/sink.ts'
import type { Key } from '../../core/spi/state.ts'
import { getKeyGroup, getSubtaskIndex } from '../../state/key-groups.ts'
import { copyMetadata, createMetadata } from '../in-flight/segment.ts'
import { SizeSampler } from '../task/flow/size-sampler.ts'
import type { Operator, OperatorContext } from './operator.ts'

export function createSinkOperator(sink: Sink<unknown>, context: OperatorContext, isTableInput: boolean): Operator {
  const { cursor } = context
  let writer: SinkWriter<unknown> | undefined
  const sizeSampler = new SizeSampler(context.flow)
  const write = (value: unknown): void => {
    writer!.write(value, Number.isNaN(cursor.timestamp) ? undefined : cursor.timestamp, cursor.key)
    sizeSampler.add(value)
  }
  const captureRecord = (): ((error: unknown) => void) => {
    const metadata = createMetadata()
    copyMetadata(cursor, metadata)
    return (error) =>
      cursor.preserveMetadata(() => {
        copyMetadata(metadata, cursor)
        context.failRecord(error)
      })
  }
  const operator: Operator = {
    inputs: [write],
    async open() {
      const { subtaskIndex, parallelism } = context
      const ownsKey = (key: Key): boolean => getSubtaskIndex(getKeyGroup(key), parallelism) === subtaskIndex
      writer = operator.sinkWriter = await sink.open({ ...context, captureRecord, ownsKey, isTableInput })
    },
    flush: () => writer!.flush?.(),
    snapshotState: (checkpointId) => writer!.snapshotState?.(checkpointId),
    checkpointCommitted: (checkpointId) => writer!.checkpointCommitted?.(checkpointId),
    close: () => writer?.close?.(),
  }
  return operator
}
