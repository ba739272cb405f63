import { toStringLiteral } from '../../../util/generate.ts'
import { generateMatch } from '../generate-match.ts'
import type { RawCheck, RawCheckField, RawFieldPlan } from './plan.ts'

/** Deeper values of an unknown type are decoded instead. */
const MAX_NESTING = 64
const SKIP_WHITESPACE = 'if (b[p] <= 32) p = r.skipWhitespace(b, p)'

/**
 * Generates the code that checks raw fields, with the variables of compile-reader.ts. `r` is the `RawScanner`. A check
 * is an expression for the position after the value at `p`, or -1 if it does not accept that value.
 */
export class CheckGenerator {
  readonly functions: string[] = []
  /** The generated code refers to these as `predicates`. */
  readonly predicates: ((value: unknown) => boolean)[] = []
  private functionCount = 0

  /** Generates statements that assign a `RawJson` to `target`, or else run the statements `fallback`. */
  generateField({ check, isNullable }: RawFieldPlan, target: string, fallback: string): string {
    return `{
      r.beginField(b, p)
      const rawEnd = ${isNullable ? `${generateMatch('null')} ? -1 : ` : ''}${this.generateCheck(check!)}
      if (rawEnd > 0 && rawEnd <= end) { ${target} = r.finishField(b, p, rawEnd); p = rawEnd }
      else { s.hasIrregularValue = true\n${fallback} }
    }`
  }

  private generateCheck(check: RawCheck): string {
    switch (check.kind) {
      case 'string':
        return 'r.skipString(b, v, p)'
      case 'number':
        return 'r.skipNumber(b, p, false)'
      case 'boolean':
        return generateWords(['true', 'false'], '-1')
      case 'null':
        return generateWords(['null'], '-1')
      case 'scalar':
        return this.defineFunction(`const q = ${ANY_SCALAR}
          return q > 0 && predicates[${this.predicates.push(check.accepts) - 1}](r.decodeScalar(b, v, p, q)) ? q : -1`)
      case 'array':
        return this.defineFunction(generateArray(this.generateCheck(check.element)))
      case 'dictionary':
        return this.defineFunction(generateDictionary(this.generateCheck(check.element)))
      case 'object':
        return this.defineFunction(this.generateObject(check.fields))
      case 'union': {
        const attempts = check.options.map((option) => `if ((q = ${this.generateCheck(option)}) > 0) return q`)
        return this.defineFunction(`let q\n${attempts.join('\n')}\nreturn -1`)
      }
      case 'any':
        return this.defineAny()
    }
  }

  private generateObject(fields: readonly RawCheckField[]): string {
    const checks = fields.map(({ name, check, isOptional }) => {
      const literal = toStringLiteral(name)
      return `if (expectsField && ${generateMatch(literal)}) {
        p += ${Buffer.byteLength(literal)}
        ${generateMember(this.generateCheck(check))}
        if ((hasComma = expectsField = ${generateMatch(',')})) { p++; ${SKIP_WHITESPACE} }
      } ${isOptional ? '' : 'else return -1'}`
    })
    return `${generateExpect('{')}
      let expectsField = true, hasComma = false
      ${checks.join('\n')}
      return !hasComma && ${generateMatch('}')} ? p + 1 : -1`
  }

  private defineAny(): string {
    const name = `check${this.functionCount++}`
    const child = `${name}(b, v, p, end, depth + 1)`
    this.functions.push(`const ${name} = (b, v, p, end, depth) => {
      if (depth > ${MAX_NESTING}) return -1
      if (${generateMatch('{')}) { ${generateDictionary(child)} }
      if (${generateMatch('[')}) { ${generateArray(child)} }
      return ${ANY_SCALAR}
    }`)
    return `${name}(b, v, p, end, 0)`
  }

  /** Adds a function, and returns an expression that calls it. */
  private defineFunction(body: string): string {
    const name = `check${this.functionCount++}`
    this.functions.push(`const ${name} = (b, v, p, end) => {\n${body}\n}`)
    return `${name}(b, v, p, end)`
  }
}

const ANY_SCALAR = `(${generateMatch('"')} ? r.skipString(b, v, p) :
  ${generateWords(['true', 'false', 'null'], 'r.skipNumber(b, p, true)')})`

function generateWords(words: string[], otherwise: string): string {
  return `(${words.map((word) => `${generateMatch(word)} ? p + ${word.length} : `).join('')}${otherwise})`
}

function generateExpect(character: string): string {
  return `if (!(${generateMatch(character)})) return -1\np++\n${SKIP_WHITESPACE}`
}

function generateAdvance(check: string): string {
  return `if ((p = ${check}) < 0) return -1\n${SKIP_WHITESPACE}`
}

/** Generates the check of what follows a field name. */
function generateMember(valueCheck: string): string {
  return `${SKIP_WHITESPACE}\n${generateExpect(':')}\n${generateAdvance(valueCheck)}`
}

function generateList(brackets: string, checkItem: string): string {
  const isClosed = generateMatch(brackets[1]!)
  return `${generateExpect(brackets[0]!)}
    if (!(${isClosed})) for (;;) {
      ${checkItem}
      if (${isClosed}) break
      ${generateExpect(',')}
    }`
}

function generateArray(elementCheck: string): string {
  return `${generateList('[]', generateAdvance(elementCheck))}\nreturn p + 1`
}

function generateDictionary(valueCheck: string): string {
  const checkItem = `if ((p = r.skipName(b, v, p, firstName)) < 0) return -1\n${generateMember(valueCheck)}`
  return `const firstName = r.nameCount\n${generateList('{}', checkItem)}\nr.nameCount = firstName\nreturn p + 1`
}
