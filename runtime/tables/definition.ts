import type { TableOperatorDescription } from '../../core/graph/table-node.ts'
import type { OperatorDefinition } from '../operators/definition.ts'
import { defineTableAggregate } from './aggregate.ts'
import { defineAsOfJoin } from './as-of-join.ts'
import { defineForeignKeyJoin } from './foreign-key-join.ts'
import { defineForeignKeyLookup } from './foreign-key-lookup.ts'
import { defineSourceTable } from './source-table.ts'
import { defineStreamTableJoin } from './stream-table-join.ts'
import { defineTableInput } from './table-input.ts'
import { defineTableJoin } from './table-join.ts'
import { defineTableView } from './table-view.ts'
import { defineTopN } from './top-n.ts'

export function defineTableOperator(description: TableOperatorDescription): OperatorDefinition {
  switch (description.kind) {
    case 'tableInput':
      return defineTableInput()
    case 'tableView':
      return defineTableView(description)
    case 'table':
      return { ...defineSourceTable(description), storesImmutableValues: true }
    case 'tableJoin':
      return { ...defineTableJoin(description), storesImmutableValues: true }
    case 'foreignKeyLookup':
      return { ...defineForeignKeyLookup(), storesImmutableValues: true }
    case 'foreignKeyJoin':
      return { ...defineForeignKeyJoin(description), storesImmutableValues: true }
    case 'tableAggregate':
      return defineTableAggregate(description)
    case 'topN':
      return defineTopN(description)
    case 'streamTableJoin':
      return { ...defineStreamTableJoin(description), storesImmutableValues: true }
    case 'asOfJoin':
      return defineAsOfJoin(description)
  }
}
