import type { TableDescription } from '../../core/graph/table-node.ts'
import type { OperatorDefinition } from '../operators/definition.ts'
import type { RowUpdate } from './changes.ts'
import { defineResultTable } from './result-table.ts'

/** Only a row's next change reads it here, since joins keep their own rows. So other operators get most of the cache. */
const CACHE_SHARE_WEIGHT = 1 / 16

/** Holds the rows of `fromTable` or `toTable`. */
export function defineSourceTable(description: TableDescription): OperatorDefinition {
  return defineResultTable(description, {}, (table, context) => {
    context.keyedState!.cache.shareWeight = CACHE_SHARE_WEIGHT
    return [({ value }: RowUpdate) => table.update(value)]
  })
}
