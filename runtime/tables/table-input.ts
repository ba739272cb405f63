import type { TableRecord } from '../../core/api/table-options.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { Copier } from '../../state/codec/index.ts'
import type { OperatorDefinition } from '../operators/definition.ts'
import { SizeSampler } from '../task/flow/size-sampler.ts'
import type { RowUpdate } from './changes.ts'
import { encodeRowKey } from './row-keys.ts'

/** Returns why `record` cannot update a table, or undefined if it can. */
export function describeInvalidTableRecord(record: unknown): string | undefined {
  if (typeof record !== 'object' || record === null || !('value' in record))
    return 'a table needs records of the form { key, value }, as kafkaRecordSource emits them'
  const { key } = record as TableRecord<unknown, unknown>
  return key === null || key === undefined ? 'it has no key, which a table requires' : undefined
}

export function defineTableInput(): OperatorDefinition {
  return {
    descriptors: {},
    emitsImmutableRecords: true,
    createOperator({ emit, flow }) {
      const copier = new Copier()
      const sizeSampler = new SizeSampler(flow)
      const processRecord = (record: unknown): void => {
        const reason = describeInvalidTableRecord(record)
        if (reason !== undefined) throw new MillraceError('BAD_RECORD', reason)
        const { key, value } = record as TableRecord<unknown, unknown>
        sizeSampler.add(value)
        emit({ key: encodeRowKey(key), value: copier.copyDetached(value ?? null) } satisfies RowUpdate)
      }
      return { inputs: [processRecord] }
    },
  }
}
