import type { Cursor } from '../../operators/cursor.ts'
import type { Emit } from '../../operators/operator.ts'
import type { PlanEdge, PlanNode } from '../../plan/execution-plan.ts'

// A provisional result, and its retraction, carry the result's id to the downstream windows and interval joins. They
// have no source position, so the id travels as a negative `position`, which queues and repartition records store.

const STATELESS_KINDS = new Set<PlanNode['kind']>(['map', 'filter', 'flatMap', 'mapAsync'])

/** Marks the next emitted record as the provisional result `resultId`, or as its retraction. */
export function setMark(cursor: Cursor, resultId: number, isRetraction: boolean): void {
  cursor.origin = ''
  cursor.position = -2 * resultId - (isRetraction ? 2 : 1)
}

export function hasMark(cursor: Cursor): boolean {
  return cursor.position < 0 && cursor.origin === ''
}

/** Removes the mark of the current record, and returns it. */
export function takeMark(cursor: Cursor): { resultId: number; isRetraction: boolean } {
  const mark = -cursor.position - 1
  cursor.position = 0
  return { resultId: Math.floor(mark / 2), isRetraction: mark % 2 === 1 }
}

/** Whether the output of `node` can have marks: it leads from one event-time window or interval join to another. */
export function emitsMarks(node: PlanNode): boolean {
  const hasMarkedInput = STATELESS_KINDS.has(node.kind) && node.inputs.some(({ from }) => emitsMarks(from))
  return (node.provisionalDomain === 'event' || hasMarkedInput) && node.outputs.some(({ to }) => acceptsMarks(to))
}

/** Returns the `emit` of `edge`, wrapped if need be so that other operators get no retractions and no marks. */
export function filterMarks({ from, to }: PlanEdge, cursor: Cursor, emit: Emit): Emit {
  if (acceptsMarks(to) || !emitsMarks(from)) return emit
  return (value) => {
    if (!hasMark(cursor)) return emit(value)
    const { position } = cursor
    if (!takeMark(cursor).isRetraction) emit(value)
    cursor.position = position
  }
}

function acceptsMarks(node: PlanNode): boolean {
  if (STATELESS_KINDS.has(node.kind)) return node.outputs.some(({ to }) => acceptsMarks(to))
  return node.provisionalDomain === 'event'
}
