import * as fc from 'fast-check'

const edgeCaseCharacter = fc.constantFrom(
  ...Array.from('"\\/\n\0\x7f\x80é\u07ff\u0800\u2028\ufeff\uffff💧\u{10ffff}'),
  '\ud800',
  '\udfff',
)

export const anyText = fc.oneof(
  fc.string(),
  fc.string({ unit: 'binary' }),
  fc.string({ unit: fc.oneof(edgeCaseCharacter, fc.constant('plain')), maxLength: 40, size: 'max' }),
  fc.tuple(fc.string({ unit: edgeCaseCharacter }), fc.nat(900)).map(([text, count]) => 'words'.repeat(count) + text),
)

export const anyNumber = fc.oneof(
  fc.integer(),
  fc.maxSafeInteger(),
  fc.double({ noNaN: true, noDefaultInfinity: true }),
  fc.tuple(fc.integer({ min: -1e15, max: 1e15 }), fc.nat(18)).map(([digits, scale]) => Number(`${digits}e-${scale}`)),
  fc.tuple(fc.integer(), fc.nat(4)).map(([digits, scale]) => digits / 10 ** scale),
)

/** The set is small so that names repeat. The unsafe names test escaping in generated code. */
const ordinaryName = fc.constantFrom('id', 'identity', 'a', 'b', 'p', 'größe', 'constructor', 'toJSON', '7')
const unsafeName = fc.constantFrom('', '__proto__', '"]; throw 1; //', '${s}', '\\', '\n', '\u2028', '\ud800')
export const fieldName = fc.oneof(ordinaryName, unsafeName)

export const { anyJson } = fc.letrec((tie) => ({
  anyJson: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(anyText, anyNumber, fc.boolean(), fc.constant(null)),
    fc.array(tie('anyJson'), { maxLength: 3 }),
    fc.array(fc.tuple(fieldName, tie('anyJson')), { maxLength: 4 }).map(Object.fromEntries),
  ),
}))
