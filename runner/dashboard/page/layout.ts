import type { OperatorView } from './api.ts'

export const BOX = { width: 220, height: 92 }
export const GAP = 64
const ROW_GAP = 14

/** The position of an operator, or of an edge that crosses a column. `y` is its vertical centre. */
export interface Slot {
  readonly x: number
  readonly height: number
  readonly predecessors: Slot[]
  y: number
}

export interface Layout {
  readonly width: number
  readonly height: number
  readonly boxes: ReadonlyMap<string, Slot>
  /** Each edge has a slot in every column that it crosses, so that it overlaps no operator. */
  readonly edges: readonly { readonly partitioning: string; readonly slots: readonly Slot[] }[]
}

type Operator = Pick<OperatorView, 'name' | 'inputs'>

/** `operators` must be in topological order. */
export function computeLayout(operators: readonly Operator[]): Layout {
  const depths = computeDepths(operators)
  const columns: Slot[][] = []
  const addSlot = (depth: number, height: number, predecessors: Slot[]): Slot => {
    const slot = { x: depth * (BOX.width + GAP), y: 0, height, predecessors }
    ;(columns[depth] ??= []).push(slot)
    return slot
  }
  const boxes = new Map(operators.map(({ name }) => [name, addSlot(depths.get(name)!, BOX.height, [])]))
  const edges = operators.flatMap(({ name, inputs }) =>
    inputs.map(({ from, partitioning }) => {
      const slots = [boxes.get(from)!]
      for (let column = depths.get(from)! + 1; column < depths.get(name)!; column++)
        slots.push(addSlot(column, 0, slots.slice(-1)))
      boxes.get(name)!.predecessors.push(slots.at(-1)!)
      return { partitioning, slots: [...slots, boxes.get(name)!] }
    }),
  )
  const height = Math.max(...columns.map(getColumnHeight))
  for (const column of columns) positionColumn(column, height)
  return { width: columns.length * (BOX.width + GAP) - GAP, height, boxes, edges }
}

/** An operator is one column after its deepest input. A source is one column before its nearest consumer. */
function computeDepths(operators: readonly Operator[]): Map<string, number> {
  const depths = new Map<string, number>()
  for (const { name, inputs } of operators)
    depths.set(name, Math.max(0, ...inputs.map(({ from }) => depths.get(from)! + 1)))
  for (const source of operators.filter(({ inputs }) => inputs.length === 0)) {
    const consumers = operators.filter(({ inputs }) => inputs.some(({ from }) => from === source.name))
    if (consumers.length > 0) depths.set(source.name, Math.min(...consumers.map(({ name }) => depths.get(name)!)) - 1)
  }
  return depths
}

function getColumnHeight(column: readonly Slot[]): number {
  return column.reduce((total, { height }) => total + height + ROW_GAP, -ROW_GAP)
}

/** Centres a column and orders its slots by the mean position of their inputs, to reduce edge crossings. */
function positionColumn(column: readonly Slot[], height: number): void {
  const getMeanInputY = ({ predecessors }: Slot): number =>
    predecessors.reduce((total, { y }) => total + y / predecessors.length, 0)
  let top = (height - getColumnHeight(column)) / 2
  for (const slot of column.toSorted((a, b) => getMeanInputY(a) - getMeanInputY(b))) {
    slot.y = top + slot.height / 2
    top += slot.height + ROW_GAP
  }
}
