import { createRequire } from 'node:module'
import type { ASTNode } from '@marcbachmann/cel-js'
import { getErrorMessage } from '../../core/util/errors.ts'
import { getNameReader, normalizeValue } from '../fields.ts'
import { MAX_PATTERN_INSTRUCTIONS, MAX_PATTERN_LENGTH } from '../limits.ts'
import { callFunction, FUNCTIONS, METHODS, type CelFunction } from './functions.ts'
import { createMacro, MACRO_RESULT_TYPES, type Evaluate, type Variable } from './macros.ts'
import { BINARY_OPERATIONS, negate } from './operators.ts'
import { addTextCost, COST_EXCEEDED, createTypeFailure, Failure, getTypeName } from './values.ts'

/** A compiled node, and the type of its value: a name from `getTypeName`, or `dyn` if that depends on the record. */
export interface CompiledNode {
  readonly evaluate: Evaluate
  readonly type: string
}

/** The identifier of the whole record, unless the record has a field of that name. */
const SELF = 'self'
const OPERATOR_RESULT_TYPES: Record<string, string> = { '+': 'dyn', '-': 'dyn', '[]': 'dyn' }
/** The value of each of CEL's type names, as the function `type` gives it. There is one type of number. */
const TYPE_NAMES = new Map([
  ...['int', 'uint', 'double'].map((name) => [name, 'number'] as const),
  ...['bool', 'string', 'bytes', 'list', 'map'].map((name) => [name, name] as const),
  ['null_type', 'null'],
])

/** Turns the syntax tree of one expression into closures. It generates no code. It throws if the tree is invalid. */
export class Compiler {
  private readonly variables: [name: string, variable: Variable][] = []
  private costSoFar = 0
  private patternInstructionCount = 0

  compile(node: ASTNode): CompiledNode {
    this.costSoFar++
    switch (node.op) {
      case 'value':
        return compileLiteral(node.args)
      case 'id':
        return { evaluate: this.compileIdentifier(node.args), type: 'dyn' }
      case '.':
        return { evaluate: this.compileSelection(...node.args), type: 'dyn' }
      case 'list':
        return { evaluate: this.compileStrict(node.args, (values) => values), type: 'list' }
      case 'map':
        return { evaluate: this.compileStrict(node.args.flat(), createMap), type: 'map' }
      case '!_':
        return { evaluate: invertCondition(this.compileCondition(node.args, "'!'")), type: 'bool' }
      case '-_':
        return { evaluate: this.compileStrict([node.args], ([value]) => negate(value)), type: 'dyn' }
      case '&&':
      case '||':
        return { evaluate: this.compileLogical(node.op, ...node.args), type: 'bool' }
      case '?:':
        return this.compileConditional(...node.args)
      case 'call':
        return this.compileCall(...node.args)
      case 'rcall':
        return this.compileMethodCall(...node.args)
      case '.?':
      case '[?]':
        throw new Error('optional field selection is not supported; use has()')
      default:
        return this.compileBinary(node.op, ...node.args)
    }
  }

  private findVariable(name: string): Variable | undefined {
    return this.variables.findLast(([variableName]) => variableName === name)?.[1]
  }

  private compileIdentifier(name: string): Evaluate {
    const variable = this.findVariable(name)
    if (variable) return () => variable.value
    const missing = new Failure(`the record has no field '${name}'`)
    const read = getNameReader(name)
    return (record) => {
      const value = read(record)
      return value !== undefined ? value : name === SELF ? (normalizeValue(record) ?? null) : missing
    }
  }

  private compileSelection(parentNode: ASTNode, name: string): Evaluate {
    const parent = this.compile(parentNode).evaluate
    const missing = new Failure(`the record has no field '${name}'`)
    const read = getNameReader(name)
    return (record) => {
      const parentValue = parent(record)
      const value = parentValue instanceof Failure ? parentValue : read(parentValue)
      return value === undefined ? missing : value
    }
  }

  /** `calculate` is called only if no operand fails. */
  private compileStrict(nodes: readonly ASTNode[], calculate: (values: unknown[]) => unknown): Evaluate {
    const operands = nodes.map((node) => this.compile(node).evaluate)
    return (record) => {
      const values = operands.map((operand) => operand(record))
      return values.find((value) => value instanceof Failure) ?? calculate(values)
    }
  }

  /** A name such as `string` is a type beside a call of `type`, and a field anywhere else. */
  private compileOperand(node: ASTNode, otherNode: ASTNode): CompiledNode {
    const isBesideTypeCall = otherNode.op === 'call' && otherNode.args[0] === 'type'
    const typeName = isBesideTypeCall && node.op === 'id' ? TYPE_NAMES.get(node.args) : undefined
    return typeName === undefined ? this.compile(node) : compileLiteral(typeName)
  }

  private compileBinary(name: keyof typeof BINARY_OPERATIONS, leftNode: ASTNode, rightNode: ASTNode): CompiledNode {
    const [left, right] = [this.compileOperand(leftNode, rightNode), this.compileOperand(rightNode, leftNode)]
    const [evaluateLeft, evaluateRight, operation] = [left.evaluate, right.evaluate, BINARY_OPERATIONS[name]]
    const isSum = (name === '+' || name === '-') && (left.type === 'number' || right.type === 'number')
    return {
      type: isSum || '*/%'.includes(name) ? 'number' : (OPERATOR_RESULT_TYPES[name] ?? 'bool'),
      evaluate(record) {
        const leftValue = evaluateLeft(record)
        if (leftValue instanceof Failure) return leftValue
        const rightValue = evaluateRight(record)
        return rightValue instanceof Failure ? rightValue : operation(leftValue, rightValue)
      },
    }
  }

  /** The result evaluates to a boolean or a `Failure`. */
  private compileCondition(node: ASTNode, operation: string): Evaluate {
    const { evaluate, type } = this.compile(node)
    if (type === 'bool') return evaluate
    if (type !== 'dyn') throw new Error(`${operation} does not take ${type}`)
    return (record) => {
      const value = evaluate(record)
      return typeof value === 'boolean' || value instanceof Failure ? value : createTypeFailure(operation, value)
    }
  }

  /** In CEL, an operand that decides the result has priority over one that fails, in either order. */
  private compileLogical(name: '&&' | '||', leftNode: ASTNode, rightNode: ASTNode): Evaluate {
    const left = this.compileCondition(leftNode, `'${name}'`)
    const right = this.compileCondition(rightNode, `'${name}'`)
    const decidingValue = name === '||'
    return (record) => {
      const leftValue = left(record)
      if (leftValue === decidingValue) return leftValue
      const rightValue = right(record)
      return rightValue === decidingValue || typeof leftValue === 'boolean' ? rightValue : leftValue
    }
  }

  private compileConditional(conditionNode: ASTNode, ...branchNodes: [ASTNode, ASTNode]): CompiledNode {
    const condition = this.compileCondition(conditionNode, "'?'")
    const [ifTrue, ifFalse] = [this.compile(branchNodes[0]), this.compile(branchNodes[1])]
    return {
      type: ifTrue.type === ifFalse.type ? ifTrue.type : 'dyn',
      evaluate(record) {
        const value = condition(record)
        return value === true ? ifTrue.evaluate(record) : value === false ? ifFalse.evaluate(record) : value
      },
    }
  }

  private compileCall(name: string, nodes: ASTNode[]): CompiledNode {
    if (name === 'matches') return this.compileMatches(nodes)
    if (name !== 'has') return this.compileFunction(name, FUNCTIONS.get(name), nodes)
    if (nodes.length !== 1 || (nodes[0]!.op !== 'id' && nodes[0]!.op !== '.'))
      throw new Error('has takes one field, as in has(vc) or has(device.site)')
    const field = this.compile(nodes[0]!).evaluate
    return { evaluate: (record) => !(field(record) instanceof Failure), type: 'bool' }
  }

  private compileMethodCall(name: string, receiver: ASTNode, nodes: ASTNode[]): CompiledNode {
    if (receiver.op === 'id' && FUNCTIONS.has(`${receiver.args}.${name}`))
      return this.compileCall(`${receiver.args}.${name}`, nodes)
    if (name === 'matches') return this.compileMatches([receiver, ...nodes])
    if (MACRO_RESULT_TYPES.has(name)) return this.compileMacro(name, receiver, nodes)
    return this.compileFunction(name, METHODS.get(name), [receiver, ...nodes])
  }

  private compileFunction(name: string, celFunction: CelFunction | undefined, nodes: ASTNode[]): CompiledNode {
    if (!celFunction) throw new Error(`there is no function '${name}'`)
    if (!celFunction.argumentCounts.includes(nodes.length)) throw new Error(`${name} has the wrong number of arguments`)
    this.costSoFar += celFunction.cost ?? 0
    const evaluate = this.compileStrict(nodes, (values) => {
      try {
        const result = callFunction(celFunction, values)
        return result === undefined ? createTypeFailure(name, ...values) : result
      } catch (error) {
        return new Failure(`${name} failed: ${getErrorMessage(error).slice(0, 200)}`)
      }
    })
    if (!nodes.every(({ op }) => op === 'value')) return { evaluate, type: celFunction.resultType }
    const constant = evaluate(undefined)
    if (constant instanceof Failure) throw new Error(constant.reason)
    return { evaluate: () => constant, type: celFunction.resultType }
  }

  private compileMacro(name: string, rangeNode: ASTNode, [variableNode, ...bodyNodes]: ASTNode[]): CompiledNode {
    if (variableNode?.op !== 'id' || bodyNodes.length === 0 || bodyNodes.length > (name === 'map' ? 2 : 1))
      throw new Error(`${name} takes a variable and an expression, as in list.${name}(x, x > 0)`)
    const range = this.compile(rangeNode).evaluate
    const variable: Variable = { value: undefined }
    const costBefore = this.costSoFar
    this.variables.push([variableNode.args, variable])
    const transform = name === 'map' ? this.compile(bodyNodes.pop()!).evaluate : undefined
    const predicate = bodyNodes[0] && this.compileCondition(bodyNodes[0], name)
    this.variables.pop()
    const costPerElement = this.costSoFar - costBefore
    const evaluate = createMacro({ name, range, variable, predicate, transform, costPerElement })
    return { evaluate, type: MACRO_RESULT_TYPES.get(name)! }
  }

  /** RE2 runs in time proportional to the text's length times the pattern's instruction count. */
  private compileMatches([textNode, patternNode, ...extraNodes]: ASTNode[]): CompiledNode {
    if (patternNode?.op !== 'value' || typeof patternNode.args !== 'string' || extraNodes.length > 0)
      throw new Error('matches takes one pattern, which must be a string literal')
    if (patternNode.args.length > MAX_PATTERN_LENGTH)
      throw new Error(`a pattern has more than ${MAX_PATTERN_LENGTH} characters`)
    // Loaded on first use, since it takes longer to load than the rest of the library.
    const { RE2JS } = createRequire(import.meta.url)('re2js') as typeof import('re2js')
    const pattern = RE2JS.compile(patternNode.args)
    const instructionCount = pattern.programSize()
    if ((this.patternInstructionCount += instructionCount) > MAX_PATTERN_INSTRUCTIONS)
      throw new Error(`its patterns compile to more than ${MAX_PATTERN_INSTRUCTIONS} instructions`)
    const evaluate = this.compileStrict([textNode!], ([text]) => {
      if (typeof text !== 'string') return createTypeFailure('matches', text)
      return addTextCost((text.length + 1) * instructionCount) ? pattern.test(text) : COST_EXCEEDED
    })
    return { evaluate, type: 'bool' }
  }
}

function compileLiteral(literal: unknown): CompiledNode {
  const isUnsignedInteger = typeof literal === 'object' && literal !== null && !(literal instanceof Uint8Array)
  const value = normalizeValue(isUnsignedInteger ? literal.valueOf() : literal)
  return { evaluate: () => value, type: getTypeName(value) }
}

function invertCondition(condition: Evaluate): Evaluate {
  return (record) => {
    const value = condition(record)
    return typeof value === 'boolean' ? !value : value
  }
}

function createMap(keysAndValues: unknown[]): Map<unknown, unknown> {
  const map = new Map<unknown, unknown>()
  for (let index = 0; index < keysAndValues.length; index += 2) map.set(keysAndValues[index], keysAndValues[index + 1])
  return map
}
