import { expect, test } from '@jest/globals'
import { BOX, computeLayout } from './page/layout.ts'

const createOperator = (name: string, ...from: string[]) => ({
  name,
  inputs: from.map((each) => ({ from: each, partitioning: 'forward' })),
})

test('a source is adjacent to its consumer, and a long edge overlaps no operator', () => {
  const { boxes, edges } = computeLayout([
    createOperator('rules'),
    createOperator('in'),
    createOperator('a', 'in'),
    createOperator('b', 'a'),
    createOperator('join', 'b', 'in', 'rules'),
  ])
  expect(boxes.get('rules')!.x).toBe(boxes.get('b')!.x)
  const crossings = edges.flatMap(({ slots }) => slots.slice(1, -1))
  expect(crossings).toHaveLength(2)
  for (const { x, y } of crossings) {
    expect([...boxes.values()].filter((box) => box.x === x && Math.abs(box.y - y) <= BOX.height / 2)).toEqual([])
  }
})
