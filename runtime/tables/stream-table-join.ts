import { valueState } from '../../core/api/state-descriptors.ts'
import type { AsOfJoinDescription, StreamTableJoinDescription } from '../../core/graph/table-node.ts'
import { Copier } from '../../state/codec/index.ts'
import type { OperatorDefinition } from '../operators/definition.ts'
import type { OperatorContext } from '../operators/operator.ts'
import { checkSynchronous } from '../operators/stateless.ts'
import { definitionStates, restoreDefinition } from '../time/saved-definition.ts'
import type { RowUpdate } from './changes.ts'
import { EarlyRecordBuffer, earlyRecordStates } from './early-records.ts'
import { KeyTypeCheck, keyTypeStates } from './key-types.ts'
import { decodeRowKey } from './row-keys.ts'

export const STREAM_KEY_SOURCE = "The key from the stream's keyBy"

/** Joins each record of a stream with the current row of its key. */
export function defineStreamTableJoin(description: StreamTableJoinDescription): OperatorDefinition {
  return {
    descriptors: { row: valueState(), ...earlyRecordStates, ...keyTypeStates, ...definitionStates },
    tableLookup: 'latest',
    createOperator(context) {
      const row = context.keyedState!.createRawValue('row')
      const keyTypes = new KeyTypeCheck(context, STREAM_KEY_SOURCE)
      const emitJoined = createRecordJoiner(context, description, keyTypes)
      const earlyRecords = new EarlyRecordBuffer(context)
      const joinRecord = (value: unknown): void => emitJoined(value, row.value())
      return {
        inputs: [
          (value) => {
            if (!earlyRecords.isActive || !earlyRecords.add(value)) joinRecord(value)
          },
          (update) => {
            const { key, value } = update as RowUpdate
            keyTypes.addTableKey(key)
            row.update(value ?? undefined)
          },
        ],
        open: () => void restoreDefinition(context, () => ({ text: description.definitionText })),
        onTimer: () => earlyRecords.release(joinRecord),
        snapshotState: () => earlyRecords.snapshotState(),
        holdsWatermark: () => earlyRecords.checkActive(),
        get hasPendingChanges() {
          return earlyRecords.hasRecords
        },
      }
    },
  }
}

/** Returns the function that joins a record with a copy of `row`, which is undefined if missing, and emits the result. */
export function createRecordJoiner(
  { cursor, emit }: OperatorContext,
  { type, joiner }: StreamTableJoinDescription | AsOfJoinDescription,
  keyTypes: KeyTypeCheck,
): (value: unknown, row: unknown) => void {
  const copier = new Copier()
  const isInner = type === 'inner'
  return (value, row) => {
    if (keyTypes.isActive) keyTypes.addLookupKey(cursor.key!)
    if (row === undefined && isInner) return
    emit(checkSynchronous(joiner(value, copier.copy(row), decodeRowKey(cursor.key!))))
  }
}
