import { evaluateGeneratedCode, toStringLiteral, toPropertyKey } from '../../util/generate.ts'
import { ViewCache } from '../../util/view-cache.ts'
import { generateMatch } from './generate-match.ts'
import { CheckGenerator } from './raw-fields/compile-check.ts'
import { RawScanner } from './raw-fields/raw-scanner.ts'
import { MAX_EXACT_DIGITS, SHAPE_MISMATCH, type Scanner } from './scanner.ts'
import type { Shape } from './shape.ts'
import { MINUS, POINT, ZERO } from './syntax.ts'

/** Returns the same value as `parseJson` for `bytes[start, end)`, or throws. A raw field may be a `RawJson`. */
export type ReadFunction = (bytes: Buffer, start: number, end: number) => unknown

/** Generates a reader that is specialized for records of `shape`. */
export function compileReader(shape: Shape, scanner: Scanner): ReadFunction {
  const generator = new ReaderGenerator()
  const root = `return function read(b, p, end) {
    const v = views.of(b)
    s.beginRecord(b, p, end)
    ${shape.rawFields ? 'r.beginRecord()' : ''}
    let value
    ${generator.generateValue(shape, 'value')}
    if (p !== end && s.skipWhitespace(b, p) !== end) throw SHAPE_MISMATCH
    return value
  }`
  return evaluateGeneratedCode([...generator.checks.functions, ...generator.functions, root].join('\n'), {
    s: scanner,
    r: shape.rawFields && new RawScanner(scanner),
    predicates: generator.checks.predicates,
    views: new ViewCache(),
    SHAPE_MISMATCH,
  })
}

const SKIP_WHITESPACE = 'if (b[p] <= 32) p = s.skipWhitespace(b, p)'

/**
 * Generates the reader's source. In it, `b` is the buffer, `v` its `DataView`, `p` the position and `s` the `Scanner`,
 * whose members are referenced by name inside strings. The names are short because they occur in every statement.
 */
class ReaderGenerator {
  readonly functions: string[] = []
  readonly checks = new CheckGenerator()
  private functionCount = 0

  /** Generates statements that read one value into the variable `target`. */
  generateValue(shape: Shape, target: string): string {
    const generateCall = (test: string, read: string): string =>
      `if (${test}) { s.position = p; ${target} = ${read}; p = s.position }`
    const word = (text: string): string => `if (${generateMatch(text)}) { ${target} = ${text}; p += ${text.length} }`
    const { scalars, fields, element, rawFields } = shape
    const branches = [
      scalars.has('string') && generateCall(generateMatch('"'), 's.readString(b, v)'),
      scalars.has('number') && generateNumber(target),
      scalars.has('boolean') && `${word('true')} else ${word('false')}`,
      scalars.has('null') && word('null'),
      fields &&
        generateCall(
          generateMatch('{'),
          shape.isRegular ? this.generateRegularObject(fields) : this.generateIrregularObject(fields),
        ),
      element && generateCall(generateMatch('['), this.generateArray(element)),
      shape.isOpaque && generateCall(`${generateMatch('{')} || ${generateMatch('[')}`, 's.readContainer(b)'),
      'throw SHAPE_MISMATCH',
    ]
    const read = branches.filter(Boolean).join(' else ')
    return `${SKIP_WHITESPACE}\n${rawFields?.check ? this.checks.generateField(rawFields, target, read) : read}`
  }

  /** Generates straight-line code that ends in an object literal, the fastest way to create an object. */
  private generateRegularObject(fields: Map<string, Shape>): string {
    const reads = [...fields].map(([name, shape], index) => {
      const prefix = `${index > 0 ? ',' : ''}${toStringLiteral(name)}:`
      return `if (${generateMatch(prefix)}) p += ${Buffer.byteLength(prefix)}
        else {
          ${index > 0 ? generateSkip(',') : ''}
          p = s.skipWhitespace(b, p)
          if (!(${generateMatch(toStringLiteral(name))})) throw SHAPE_MISMATCH
          ${generateSkipName(name)}
        }
        let field${index}
        ${this.generateValue(shape, `field${index}`)}`
    })
    const properties = [...fields.keys()].map((name, index) => `${toPropertyKey(name)}: field${index}`)
    return this.defineFunction(`${reads.join('\n')}\n${generateSkip('}')}`, `{ ${properties.join()} }`)
  }

  /** Generates a loop that tests the fields in their usual order, and iterates again for reordered ones. */
  private generateIrregularObject(fields: Map<string, Shape>): string {
    const reads = [...fields].map(
      ([name, shape]) => `if (${generateMatch(toStringLiteral(name))}) {
        ${generateSkipName(name)}
        ${this.generateValue(shape, `object[${toStringLiteral(name)}]`)}
        ${generateBreakOrComma('}')}
      }`,
    )
    const loopBody = `const from = p\n${reads.join('\n')}\nif (p === from) throw SHAPE_MISMATCH`
    return this.defineFunction(`const object = {}\n${generateLoop('}', loopBody)}`, 'object')
  }

  /** The first two elements are kept in variables, because `push` allocates 16 spare slots. */
  private generateArray(element: Shape): string {
    const loopBody = `let element
      ${this.generateValue(element, 'element')}
      if (++count === 1) first = element
      else if (count === 2) second = element
      else if (count === 3) array = [first, second, element]
      else array.push(element)
      ${generateBreakOrComma(']')}`
    const result = 'array ?? (count === 2 ? [first, second] : count === 1 ? [first] : [])'
    return this.defineFunction(`let count = 0, first, second, array\n${generateLoop(']', loopBody)}`, result)
  }

  /** Adds a function that starts after an opening bracket, and returns an expression that calls it. */
  private defineFunction(body: string, result: string): string {
    const name = `read${this.functionCount++}`
    this.functions.push(`const ${name} = (b, v, p, end) => {\n${body}\ns.position = p\nreturn ${result}\n}`)
    return `${name}(b, v, p + 1, end)`
  }
}

/**
 * Generates a branch that reads a short integer inline, four digits at a time, so that V8 specializes each field for the
 * size of its numbers and boxes none. Digits are subtracted in negated form, because V8 checks that a sum of large
 * integers is exact, which takes longer than the rest.
 */
function generateNumber(target: string): string {
  return `if (b[p] >= ${MINUS} && b[p] <= ${ZERO + 9}) {
    const first = b[p] === ${MINUS} ? p + 1 : p
    let q = first, number = 0, byte = 0
    for (; q + 4 <= end; q += 4) {
      const digits = v.getInt32(q, true) ^ 0x30303030
      if (((digits | (digits + 0x06060606)) & 0xf0f0f0f0) !== 0) break
      const pairs = (Math.imul(digits, 0x0a01) >> 8) & 0x00ff00ff
      number = number * 10000 - (0 - (Math.imul(pairs, 0x640001) >> 16))
    }
    for (; q < end && (byte = b[q]) >= ${ZERO} && byte <= ${ZERO + 9}; q++) number = number * 10 - (${ZERO} - byte)
    const isShort = q - first === 1 || (q > first && b[first] !== ${ZERO} && q - first <= ${MAX_EXACT_DIGITS})
    if (isShort && byte !== ${POINT} && (byte | 0x20) !== ${getCharCode('e')}) {
      ${target} = first === p ? number : -number
      p = q
    } else {
      s.position = p
      ${target} = s.readNumberTail(b, first, q, isShort ? number : NaN)
      p = s.position
    }
  }`
}

function getCharCode(character: string): number {
  return character.charCodeAt(0)
}

function generateSkip(character: string): string {
  return `p = ${generateMatch(character)} ? p + 1 : s.skipExpected(b, p, ${getCharCode(character)})`
}

function generateSkipName(name: string): string {
  return `p += ${Buffer.byteLength(toStringLiteral(name))}\n${generateSkip(':')}`
}

function generateLoop(bracket: string, loopBody: string): string {
  return `${SKIP_WHITESPACE}\nif (!(${generateMatch(bracket)})) for (;;) {\n${loopBody}\n}\np++`
}

function generateBreakOrComma(bracket: string): string {
  return `${SKIP_WHITESPACE}\nif (${generateMatch(bracket)}) break\n${generateSkip(',')}\n${SKIP_WHITESPACE}`
}
