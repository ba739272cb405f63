import { expect, test } from '@jest/globals'
import { compileCondition, compileMeasurement } from './expression.ts'
import { COST_EXCEEDED, Failure } from './values.ts'

const record = {
  vc: 15.5,
  count: 7,
  long: 5n,
  huge: 2n ** 63n - 1n,
  name: 'Pump-7 🌊',
  nothing: null,
  tags: ['a', 'b'],
  device: { site: 'north', levels: [1, 2.5, 3n] },
  attributes: new Map([['zone', 'x']]),
  seen: new Date('2026-03-29T01:30:00Z'),
  'cpu-load': 0.5,
}

test.each([
  'vc * 2 > 30.5 && count / 2 == 3.5 && count % 4 == 3 && -count < 0 && 1 == 1.0 && 1u + 0x10 == 17',
  'long == 5 && long * 1.5 == 7.5 && long in [5.0] && device.levels == [1, 2.5, 3]',
  'huge == 9223372036854775807 && huge != 9223372036854775806 && huge % 10 == 7 && huge > 1.5',
  'nothing == null && vc != null && vc != "15.5" && "a" < "b"',
  'has(vc) && has(nothing) && !has(missing) && has(device.site) && !has(device.missing.deeper)',
  '(missing > 1 || true) && !(missing > 1 && false) && (true ? vc : missing) == 15.5',
  '"a" in tags && "site" in device && attributes.zone == "x" && tags[1] == "b" && {"k": 1}["k"] == 1',
  'self["cpu-load"] == 0.5 && size(name) == 8 && tags.size() == 2 && size(device) == 2',
  'name.startsWith("Pump") && name.lowerAscii().contains("pump-") && name + "!" != name',
  'name.matches("(?i)^pump-\\\\d") && !matches(name, "^7")',
  'tags.all(tag, size(tag) == 1) && tags.exists(tag, tag == "b") && !tags.exists_one(tag, true)',
  'device.levels.filter(x, x > 1).map(x, x * 2) == [5, 6] && [1, 2].map(x, x > 1, [x].map(x, x + vc)) == [[17.5]]',
  'int(vc) == 15 && double("1e2") == 100 && int("-12") == -12 && string(count) == "7" && bool("true")',
  'type(vc) == double && int == type(long) && type(name) != double && type(nothing) == null_type && !has(string)',
  'math.abs(-vc) == vc && math.greatest(1, vc, long) == vc && math.round(-2.5) == -3',
  'seen.getHours() == 1 && seen.getHours("Europe/Berlin") == 3 && seen.getDayOfWeek() == 0 && seen.getMonth() == 2',
  'seen - timestamp("2026-03-29T00:00:00Z") == duration("1h30m") && timestamp(60) < seen + duration("-1s")',
])('%s', (source) => {
  expect(compileCondition(source)(record)).toBe(true)
})

test.each([
  ['missing', "no field 'missing'"],
  ['nothing + 1', 'does not take null and number'],
  ['name', 'a string, not a number'],
  ['vc / 0', 'division by zero'],
  ['1e308 * vc', 'not a finite number'],
  ['device.levels[3]', 'no index 3'],
  ['double(name)', 'not a number'],
  ['seen.getHours(name)', 'getHours failed'],
])('%s fails', (source, reason) => {
  expect((compileMeasurement(source)(record) as Failure).reason).toContain(reason)
})

test.each([
  'constructor',
  'hasOwnProperty',
  'device.constructor',
  'device["__proto__"]',
  'self["toString"]',
  'tags.length',
  'name.length',
  'attributes.size',
  'seen.getTime',
  'tags["length"]',
  '{"a": 1}["size"]',
  'globalThis',
])('%s reaches no prototype and no global', (source) => {
  expect(compileCondition(`[${source}].size() == 1`)(record)).toBeInstanceOf(Failure)
})

test('a pattern that would make a backtracking engine hang is matched', () => {
  expect(compileCondition('name.matches("^(a+)+$")')({ name: `${'a'.repeat(50_000)}!` })).toBe(false)
})

test.each([
  'list.all(a, list.all(b, list.all(c, list.all(d, true)))) || true',
  `size(["0123456789"]${'.map(s, s + s + s + s)'.repeat(15)}[0]) > 0`,
  `size([list]${'.map(l, l + l + l + l)'.repeat(15)}) > 0`,
  `[1]${'.map(x, [x, x, x, x])'.repeat(20)} == [1]${'.map(x, [x, x, x, x])'.repeat(20)}`,
  'list.all(a, !text.matches("[ab]{500}c"))',
])('an expensive expression stops at the cost limit: case %#', (source) => {
  const list = Array.from({ length: 1000 }, (_, index) => index)
  expect(compileCondition(source)({ list, text: 'a'.repeat(10_000) })).toBe(COST_EXCEEDED)
})
