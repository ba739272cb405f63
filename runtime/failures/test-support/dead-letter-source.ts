import type { FailedRecord, Source } from 'millrace'
import { createPacedSource } from '../../test-support/crashing-run.ts'
import type { StateSink } from '../../test-support/live-run.ts'

/** The source keeps its dead letters in its own state, so that checkpoints commit them. */
export function createDeadLetterSource<T>(records: T[], letters: StateSink<FailedRecord>): Source<T, any> {
  const source = createPacedSource(records)
  return {
    state: { ...source.state, ...letters.state },
    async open(context) {
      const [reader, writer] = [await source.open(context as any), letters.open(context as any)]
      return { ...reader, snapshotState: (id) => (writer.snapshotState(), reader.snapshotState?.(id)) }
    },
    deadLetterQueue: {
      destination: 'state',
      hasPartition: () => true,
      open: (context) => letters.open(context as any),
    },
  }
}
