import { valueState } from '../../core/api/state-descriptors.ts'
import type { ValueState } from '../../core/spi/state.ts'
import type { ReduceDescription } from '../../core/graph/node.ts'
import { checkSynchronous } from './stateless.ts'
import type { OperatorDefinition } from './definition.ts'

export function defineReduce({ fn: reduce }: ReduceDescription): OperatorDefinition {
  return {
    descriptors: { result: valueState() },
    createOperator({ keyedState, emit }) {
      const state = keyedState!.handles['result'] as ValueState<unknown>
      const processRecord = (value: unknown): void => {
        const previous = state.value()
        const result = previous === undefined ? value : checkSynchronous(reduce(previous, value))
        state.update(result)
        emit(result)
      }
      return { inputs: [processRecord] }
    },
  }
}
