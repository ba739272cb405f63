import { evaluateGeneratedCode, toStringLiteral } from '../../util/generate.ts'
import { generateShapeCheck } from '../../util/shape-check.ts'
import type { Slab } from '../slab.ts'
import { RawJson } from './raw-json.ts'
import { MAX_SCALAR_BYTES, putNumber, putShortAscii, writeRawJson } from './write-scalars.ts'

/**
 * Writes an object of one shape. Returns undefined, having written nothing, if it has another shape or an undefined
 * field. Otherwise it returns whether all fields could be written.
 */
export type ObjectWriter = (out: Slab, object: Record<string, unknown>, depth: number) => boolean | undefined

/** Writes the value of the field `index`, and returns false if it cannot. */
export type FieldWriter = (value: unknown, index: number, depth: number) => boolean

const SCRATCH_VIEW = new DataView(new ArrayBuffer(MAX_SCALAR_BYTES))

/**
 * Compiles a writer for objects with the own fields `names`, in that order, of which there must be at least one. A field
 * that is a number, a short ASCII string or a `RawJson` in `sample` gets specialized code for that type.
 */
export function compileObjectWriter(
  names: readonly string[],
  sample: Record<string, unknown>,
  writeField: FieldWriter,
): ObjectWriter {
  const prefixes = names.map((name, index) => Buffer.from(`${index === 0 ? '{' : ','}${JSON.stringify(name)}:`))
  // The last word of a prefix may extend beyond it.
  const reservedBytes = prefixes.reduce((sum, prefix) => sum + prefix.length + MAX_SCALAR_BYTES, 4)
  const fields = names.map(
    (name, index) => `
      ${generatePrefix(prefixes[index]!)}
      end = ${generateScalar(`field${index}`, sample[name])}
      if (end > 0) offset = end
      else {
        out.position = offset
        ${sample[name] instanceof RawJson ? `if (field${index} instanceof RawJson) writeRawJson(out, field${index}); else` : ''}
        if (!writeField(field${index}, ${index}, depth)) return false
        offset = out.reserve(${reservedBytes})
        view = out.view
      }`,
  )
  return evaluateGeneratedCode(
    `return function writeObject(out, object, depth) {
      ${generateShapeCheck('object', names, 'return undefined', true)}
      if (typeof object.toJSON === 'function') return undefined
      const ${names.map((name, index) => `field${index} = object[${toStringLiteral(name)}]`).join()}
      if (${names.map((_, index) => `field${index} === undefined`).join(' || ')}) return undefined
      let offset = out.reserve(${reservedBytes}), view = out.view, end
      ${fields.join('\n')}
      view.setUint8(offset, ${'}'.charCodeAt(0)})
      out.position = offset + 1
      return true
    }`,
    { writeField, putNumber, putShortAscii, RawJson, writeRawJson },
  )
}

function generatePrefix(prefix: Buffer): string {
  const padded = Buffer.concat([prefix, Buffer.alloc(3)])
  const stores: string[] = []
  for (let start = 0; start < prefix.length; start += 4)
    stores.push(`view.setInt32(offset + ${start}, ${padded.readInt32LE(start)}, true);`)
  return `${stores.join(' ')} offset += ${prefix.length};`
}

/** Returns an expression that writes `variable` and gives the offset after it, or gives 0. */
function generateScalar(variable: string, sample: unknown): string {
  if (typeof sample === 'number') return `typeof ${variable} === 'number' ? putNumber(view, offset, ${variable}) : 0`
  if (typeof sample === 'string' && putShortAscii(SCRATCH_VIEW, 0, sample) > 0)
    return `typeof ${variable} === 'string' ? putShortAscii(view, offset, ${variable}) : 0`
  return '0'
}
