import { Environment, ParseError, type ASTNode } from '@marcbachmann/cel-js'
import { getNameReader } from '../fields.ts'
import { MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_LENGTH, MAX_EXPRESSION_NODES } from '../limits.ts'
import { createInstanceCache } from '../shared-instances.ts'
import { Compiler } from './compiler.ts'
import type { Evaluate } from './macros.ts'
import { addCost, COST_EXCEEDED, Failure, getTypeName, isNumeric, resetCost } from './values.ts'

/** A compiled `where`. */
export type Condition = (record: unknown) => boolean | Failure
/** A compiled `value`. Its result is finite. */
export type Measurement = (record: unknown) => number | Failure

/**
 * Only the library's parser is used. Its evaluator keeps integers and doubles apart, and runs `matches` on a
 * backtracking engine.
 */
const parser = new Environment({ limits: { maxAstNodes: MAX_EXPRESSION_NODES, maxDepth: MAX_EXPRESSION_DEPTH } })

/** Throws if `source` is not a valid CEL condition. */
export const compileCondition = cacheBySource((source): Condition => {
  const evaluate = compileExpression(source, 'bool')
  return (record) => {
    const value = evaluateWithinLimit(evaluate, record)
    return typeof value === 'boolean' ? value : toFailure(value, 'bool')
  }
})

/** Throws if `source` is not a valid CEL expression that can give a number. */
export const compileMeasurement = cacheBySource((source): Measurement => {
  const evaluate = compileExpression(source, 'number')
  const measure: Measurement = (record) => {
    const value = evaluateWithinLimit(evaluate, record)
    if (!isNumeric(value)) return toFailure(value, 'number')
    const number = Number(value)
    return Number.isFinite(number) ? number : new Failure(`the result is ${number}, not a finite number`)
  }
  const node = parseExpression(source)
  if (node.op !== 'id') return measure
  // Most measurements are one field.
  const read = getNameReader(node.args)
  return (record) => {
    const value = read(record)
    return Number.isFinite(value) ? (value as number) : measure(record)
  }
})

function cacheBySource<Compiled>(compile: (source: string) => Compiled): (source: string) => Compiled {
  const getInstance = createInstanceCache<Compiled>()
  return (source) => getInstance(source, () => compile(source))
}

function compileExpression(source: string, expectedType: string): Evaluate {
  if (source.length > MAX_EXPRESSION_LENGTH) throw new Error(`it has more than ${MAX_EXPRESSION_LENGTH} characters`)
  resetCost()
  const { evaluate, type } = new Compiler().compile(parseExpression(source))
  if (type !== 'dyn' && type !== expectedType) throw new Error(`it gives a ${type}, not a ${expectedType}`)
  return evaluate
}

function parseExpression(source: string): ASTNode {
  try {
    return parser.parse(source).ast
  } catch (cause) {
    if (cause instanceof RangeError) throw new Error('it is nested too deeply', { cause })
    if (!(cause instanceof ParseError)) throw cause
    throw new Error(`${cause.summary}, at character ${(cause.range?.start ?? 0) + 1}`, { cause })
  }
}

function evaluateWithinLimit(evaluate: Evaluate, record: unknown): unknown {
  resetCost()
  const value = evaluate(record)
  return addCost(0) ? value : COST_EXCEEDED
}

function toFailure(value: unknown, expectedType: string): Failure {
  return value instanceof Failure ? value : new Failure(`the result is a ${getTypeName(value)}, not a ${expectedType}`)
}
