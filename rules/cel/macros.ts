import { normalizeValue } from '../fields.ts'
import { addCost, COST_EXCEEDED, createTypeFailure, Failure, listKeys } from './values.ts'

/** Evaluates an expression or a part of one. The result is a value or a `Failure`. */
export type Evaluate = (record: unknown) => unknown

/** The variable of a macro. Evaluation is synchronous and not recursive, so one instance serves all evaluations. */
export interface Variable {
  value: unknown
}

/** A call such as `range.all(variable, predicate)` or `range.map(variable, predicate, transform)`. */
export interface MacroCall {
  readonly name: string
  readonly range: Evaluate
  readonly variable: Variable
  readonly predicate: Evaluate | undefined
  readonly transform: Evaluate | undefined
  readonly costPerElement: number
}

/** The result type of each macro that iterates over a list or the keys of a map. */
export const MACRO_RESULT_TYPES = new Map([
  ['all', 'bool'],
  ['exists', 'bool'],
  ['exists_one', 'bool'],
  ['filter', 'list'],
  ['map', 'list'],
])

export function createMacro(call: MacroCall): Evaluate {
  const iterate = call.name === 'all' || call.name === 'exists' ? evaluateQuantifier : collectElements
  return (record) => {
    const range = call.range(record)
    if (range instanceof Failure) return range
    const elements = Array.isArray(range) ? range : listKeys(range)
    if (elements === undefined) return createTypeFailure(call.name, range)
    const result = iterate(call, elements, record)
    call.variable.value = undefined
    return call.name === 'exists_one' && Array.isArray(result) ? result.length === 1 : result
  }
}

/** As with `&&` and `||`, an element that decides the result has priority over another that fails. */
function evaluateQuantifier(call: MacroCall, elements: unknown[], record: unknown): unknown {
  const decidingValue = call.name === 'exists'
  let failure: Failure | undefined
  for (const element of elements) {
    const result = testElement(call, element, record)
    if (result === decidingValue || result === COST_EXCEEDED) return result
    if (result instanceof Failure) failure ??= result
  }
  return failure ?? !decidingValue
}

function collectElements(call: MacroCall, elements: unknown[], record: unknown): unknown {
  const results: unknown[] = []
  for (const element of elements) {
    const isIncluded = testElement(call, element, record)
    if (isIncluded === false) continue
    const result = isIncluded === true ? (call.transform ? call.transform(record) : element) : isIncluded
    if (result instanceof Failure) return result
    results.push(result)
  }
  return results
}

function testElement(call: MacroCall, element: unknown, record: unknown): boolean | Failure {
  if (!addCost(call.costPerElement)) return COST_EXCEEDED
  call.variable.value = normalizeValue(element) ?? null
  const result = call.predicate ? call.predicate(record) : true
  return typeof result === 'boolean' || result instanceof Failure ? result : createTypeFailure(call.name, result)
}
