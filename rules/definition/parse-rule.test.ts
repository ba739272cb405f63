import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { parseRule, RuleError, ruleFormat } from 'millrace/rules'
import { CompiledRule } from '../matching/compiled-rule.ts'

const RULE = {
  match: { site: 'north', kind: ['river', 'canal'] },
  where: 'vc >= 0',
  groupBy: ['id'],
  value: 'vc',
  aggregate: 'avg',
  window: '5m',
  threshold: { operator: '>', value: 30, resolveValue: 25 },
  for: '2m',
  labels: { severity: 'critical' },
}
const SEQUENCE = { sequence: [{ where: 'vc > 1' }, { match: { vc: 0 }, absent: true }], within: '1m' }

const decode = (bytes: Buffer) => ruleFormat().decode(bytes, 0, bytes.length, undefined!)

function getError(value: unknown, ruleId?: string) {
  try {
    parseRule(value, ruleId)
    return undefined
  } catch (error) {
    expect(error).toBeInstanceOf(RuleError)
    return error as RuleError
  }
}

test.each([
  [5, 'rule', 'an object'],
  [{}, 'threshold', 'is missing'],
  [{ ...RULE, treshold: 1 }, 'treshold', 'not a known field'],
  [JSON.parse('{"__proto__": {}}'), '__proto__', 'not a known field'],
  [{ ...RULE, threshold: { operator: '==', value: 1 } }, 'threshold.operator', "not '=='"],
  [{ ...RULE, threshold: { operator: '>', value: '30' } }, 'threshold.value', 'a finite number'],
  [{ ...RULE, threshold: { operator: '<', value: 3, resolveValue: 2 } }, 'threshold.resolveValue', 'at least'],
  [{ ...RULE, value: undefined }, 'value', 'is missing'],
  [{ ...RULE, value: 'vc > 1' }, 'value', 'gives a bool'],
  [{ ...RULE, where: 'vc >' }, 'where', 'at character 5'],
  [{ ...RULE, where: 'eval("1")' }, 'where', "no function 'eval'"],
  [{ ...RULE, where: 'id.matches(pattern)' }, 'where', 'string literal'],
  [{ ...RULE, where: 'id.matches("(a)\\\\1")' }, 'where', 'invalid escape'],
  [{ ...RULE, where: `id.matches("${'a{1000}'.repeat(100)}")` }, 'where', 'instructions'],
  [{ ...RULE, where: `${'('.repeat(4000)}a${')'.repeat(4000)}` }, 'where', 'maxDepth'],
  [{ ...RULE, where: `${'!'.repeat(9000)}a` }, 'where', 'not a valid expression'],
  [{ ...RULE, where: 'a || '.repeat(3000) }, 'where', '10000 characters'],
  [{ ...RULE, window: undefined }, 'window', 'is missing'],
  [{ ...RULE, aggregate: 'median' }, 'aggregate', 'one of'],
  [{ ...RULE, window: '5 minuets' }, 'window', "such as '5m'"],
  [{ ...RULE, window: 0 }, 'window', 'from 1 ms'],
  [{ ...RULE, for: -1 }, 'for', 'not -1'],
  [{ ...RULE, resolution: 1 }, 'resolution', '100000 slices'],
  [{ ...RULE, resolution: '6m' }, 'resolution', 'at most the window'],
  [{ ...RULE, groupBy: 'id' }, 'groupBy', 'a list'],
  [{ ...RULE, groupBy: ['a..b'] }, 'groupBy[0]', 'a field path'],
  [{ ...RULE, match: { site: { name: 'north' } } }, 'match.site', 'a string'],
  [{ ...RULE, match: { site: [] } }, 'match.site', 'empty'],
  [{ ...RULE, match: { site: 'x'.repeat(1_000_000) } }, 'rule', 'the limit'],
  [{ ...RULE, labels: { team: {} } }, 'labels.team', 'a string'],
  [{ ...RULE, absentFor: '1m' }, 'threshold', 'cannot be combined with absentFor'],
  [{ ...RULE, overrides: 'self' }, 'overrides', 'another rule'],
  [{ ...SEQUENCE, within: undefined }, 'within', 'is missing'],
  [{ ...SEQUENCE, sequence: SEQUENCE.sequence.toReversed() }, 'sequence[0].absent', 'last step'],
  [{ ...SEQUENCE, sequence: [{ where: '1' }] }, 'sequence[0].where', 'gives a number'],
  [decode(Buffer.from('{"value": ')), 'rule', 'not valid JSON'],
  [decode(Buffer.from([0xff])), 'rule', 'UTF-8'],
])('invalid rule %# names the field and the cause', (value, field, reason) => {
  expect(getError(value, 'self')).toMatchObject({ field, reason: expect.stringContaining(reason) })
})

test('the version depends on the content, and not on its notation', () => {
  const { version } = parseRule(RULE)
  const reordered = Object.fromEntries(Object.entries(RULE).toReversed())
  const match = { kind: ['canal', 'river'], site: ['north'] }
  const savedFile = Buffer.from(`\ufeff${JSON.stringify(RULE, null, 2).replaceAll('\n', '\r\n')}\r\n\r\n`)
  expect(parseRule({ ...reordered, match, window: 300_000, resolution: '5s', overrides: null }).version).toBe(version)
  expect(parseRule(decode(savedFile)).version).toBe(version)
  expect(parseRule({ ...RULE, labels: {} }).version).not.toBe(version)
})

test('the stored identifiers of a rule stay the same', () => {
  const { version, stateId, grouping } = new CompiledRule('high', parseRule(RULE).definition)
  expect([version, stateId, grouping.getKey({ id: 'a' })]).toEqual(['bec7ec6ac62850c0', 4900221815510, 'X3KtL25z_Za'])
})

const FRAGMENTS = (
  'vc id self a.b tags 0 1 -2.5 1e308 9223372036854775807 3u "x" "(a*)*" b"x" null true [ ] ( ) { } , : ? . ! - + * / % ' +
  '== < && || in has( size( int( string( timestamp( duration( .matches( .all(x, .map(x, x .getHours( math.abs( ' +
  'constructor __proto__ \\ " \0'
).split(' ')
const operand = fc.constantFrom(
  'vc',
  'id',
  'a',
  'a.b',
  'tags',
  'self',
  'x',
  '0',
  '2.5',
  '"x"',
  'b"x"',
  'null',
  '{}',
  '[]',
)
const { expression } = fc.letrec<{ expression: string }>((tie) => ({
  expression: fc.oneof(
    { maxDepth: 4, depthSize: 'max' },
    operand,
    fc
      .tuple(
        tie('expression'),
        tie('expression'),
        fc.constantFrom(
          ...['+', '-', '*', '/', '%', '==', '<', '&&', '||', 'in'].map((operator) => `($ ${operator} #)`),
          ...['size', 'int', 'uint', 'double', 'string', 'timestamp', 'duration', 'has', '-', '!'].map(
            (name) => `${name}($)`,
          ),
          '$[#]',
          '{$: #}',
          '$.all(x, #)',
          '$.map(x, #)',
          '$.getHours(#)',
          '$.contains(#)',
          '$.matches("a+")',
        ),
      )
      .map(([left, right, template]) => template.replace(/[$#]/g, (slot) => (slot === '$' ? left : right))),
  ),
}))
const source = fc.oneof(
  expression,
  fc.array(fc.constantFrom(...FRAGMENTS)).map((parts) => parts.join(' ')),
  fc.string(),
)
const anyValue = fc.anything({ withBigInt: true, withDate: true, withMap: true, withTypedArray: true, maxDepth: 2 })
const fieldName = fc.constantFrom(...Object.keys({ ...RULE, ...SEQUENCE }), 'absentFor', 'resolution', 'overrides')
const fuzzedRule = fc.oneof(
  fc.record({ where: source }).map((fields) => ({ ...RULE, ...fields })),
  fc.record({ value: source }).map((fields) => ({ ...RULE, ...fields })),
  fc
    .tuple(fc.constantFrom(RULE, SEQUENCE), fieldName, anyValue)
    .map(([rule, name, value]) => ({ ...rule, [name]: value })),
  fc.tuple(fc.nat(260), fc.nat(5), fc.uint8Array({ maxLength: 3 })).map(([start, removedCount, inserted]) => {
    const bytes = [...Buffer.from(JSON.stringify(RULE))]
    return decode(Buffer.from(bytes.toSpliced(start, removedCount, ...inserted)))
  }),
  anyValue,
)

test('any input is either refused with a short RuleError, or gives a rule that no record can make throw', async () => {
  const record = fc.record({
    vc: fc.oneof(fc.double(), anyValue),
    id: anyValue,
    a: anyValue,
    tags: fc.array(anyValue, { maxLength: 3 }),
  })
  let validCount = 0
  await fc.assert(
    fc.asyncProperty(fuzzedRule, record, async (value, record) => {
      const error = getError(value)
      if (error) return expect(error.message.length).toBeLessThan(700)
      validCount++
      const { definition, version } = parseRule(value)
      expect(parseRule(definition).version).toBe(version)
      const rule = new CompiledRule('fuzzed', definition)
      expect(typeof rule.test(record)).toBe('boolean')
      expect(Number.isFinite(rule.readInput(record) ?? 0)).toBe(true)
      rule.grouping.getKey(record)
    }),
    { seed: 14, numRuns: Number(process.env.RULE_FUZZ_COUNT ?? 3000) },
  )
  expect(validCount).toBeGreaterThan(200)
})

test.each([
  [{ aggregate: 'count', window: '1m', threshold: { operator: '<', value: 1 } }, true],
  [{ aggregate: 'count', window: '1m', threshold: { operator: '>', value: 1 } }, false],
  [{ value: 'vc', threshold: { operator: '<', value: 1 } }, false],
  [{ value: 'vc', threshold: { operator: '<', value: 1 }, for: '1m' }, true],
  [{ absentFor: '1m' }, true],
])('whether %j can fire during silence is %s', (rule, expected) => {
  expect(parseRule(rule).waitsForTime).toBe(expected)
})
