import { valueState } from '../../../core/api/state-descriptors.ts'
import { describeAssigner, type CountAssigner } from '../../../core/api/window-assigners.ts'
import type { WindowFunctionDescription } from '../../../core/graph/node.ts'
import { definitionStates, restoreDefinition } from '../../time/saved-definition.ts'
import { Timeline } from '../../time/timeline.ts'
import type { OperatorDefinition } from '../definition.ts'
import type { Operator, OperatorContext } from '../operator.ts'
import { checkSynchronous } from '../stateless.ts'
import { createWindowFunction } from './contents.ts'
import { createWindows, describeFunction } from './create-windows.ts'
import { createPaneStates, createPanes } from './panes.ts'

const RECORD_COUNT_STATE = 'recordCount'

export function defineCountWindow(assigner: CountAssigner, fn: WindowFunctionDescription): OperatorDefinition {
  return {
    descriptors: {
      ...createPaneStates(assigner, fn),
      ...createWindowFunction(fn).descriptors,
      [RECORD_COUNT_STATE]: valueState(),
      ...definitionStates,
    },
    createOperator: (context) => createCountWindowOperator(context, assigner, fn),
  }
}

/** A count window is a sliding window in which the index of a record among those of its key stands for the time. */
function createCountWindowOperator(
  context: OperatorContext,
  assigner: CountAssigner,
  fn: WindowFunctionDescription,
): Operator {
  const { cursor, emit } = context
  const { size, slide } = assigner
  const state = context.keyedState!
  const recordCount = state.createRawValue<number>(RECORD_COUNT_STATE)
  const createTimeline = <V>(name: string, pageSize: number): Timeline<V> => new Timeline(state, name, pageSize)
  const contents = createWindowFunction(fn).createContents({ context, createTimeline })
  const grid = { kind: 'grid', size, slide, offset: (slide - (size % slide)) % slide } as const
  const windows = createWindows(grid, fn, {
    contents,
    panes: createPanes(createTimeline),
    allowedLateness: 0,
    wakeBy() {},
    fire(gridStart, end, accumulator) {
      const start = Math.max(0, gridStart)
      emit({ key: cursor.key, start, end, value: checkSynchronous(contents.getResult(start, end, accumulator)) })
    },
  })
  return {
    inputs: [
      (value) => {
        const index = recordCount.value() ?? 0
        windows.add(value, index, index - 1, index - 1)
        recordCount.update(index + 1)
        if ((index + 1) % slide === 0) windows.advance(index)
      },
    ],
    open() {
      restoreDefinition(context, () => ({
        text: `${describeAssigner(assigner)} with ${describeFunction(fn, windows)}`,
      }))
    },
  }
}
