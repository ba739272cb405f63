import { ByteWriter, copyBytes } from '../../core/util/bytes.ts'
import { evaluateGeneratedCode, toStringLiteral, toPropertyKey } from '../../core/util/generate.ts'
import { generateShapeCheck } from '../../core/util/shape-check.ts'
import { type Fields, setField } from './storable.ts'
import { detachString, MIN_SLICE_LENGTH, writeString } from './strings.ts'

/** An object with more fields, or longer names, is encoded as a dictionary. */
const MAX_FIELDS = 128
const MAX_NAME_LENGTH = 128
const MAX_SHAPES = 8192
const USES_BEFORE_COMPILING = 200

type CopyField = (value: unknown, depth: number) => unknown
interface FieldSource {
  read(): unknown
}
interface FieldSink {
  writeNested(value: unknown, depth: number): void
}

/**
 * An ordered list of field names. Static property access is several times faster than a loop over names, so a
 * frequently used shape compiles specialized methods.
 */
export class Shape {
  /** The last message that defined this shape, and its number there. */
  message = 0
  numberInMessage = 0
  private useCount = 0
  private lastName: string | undefined = undefined
  private lastChild: Shape | undefined = undefined
  private children: Map<string, Shape> | undefined = undefined
  private encodedNames: Buffer | undefined = undefined

  constructor(readonly names: readonly string[]) {}

  copy = (source: Fields, copyField: CopyField, depth: number): Fields => {
    this.countUse()
    const copy: Fields = {}
    for (const name of this.names) setField(copy, name, copyField(source[name], depth))
    return copy
  }

  /** Defined once the shape is compiled. Like `copy` for an object of this shape; returns undefined for any other value. */
  copyIfSameShape: ((source: unknown, copyField: CopyField) => Fields | undefined) | undefined = undefined

  /**
   * As `copyIfSameShape`, but it also returns undefined unless all fields are primitives. With `detaches`, the copy is
   * as by `copyDetached`.
   */
  copyIfFlat: ((source: unknown, detaches: boolean) => Fields | undefined) | undefined = undefined

  write = (source: Fields, sink: FieldSink, depth: number): void => {
    this.countUse()
    for (const name of this.names) sink.writeNested(source[name], depth)
  }

  read = (source: FieldSource): Fields => {
    this.countUse()
    const fields: Fields = {}
    for (const name of this.names) setField(fields, name, source.read())
    return fields
  }

  /** The concatenated encodings of the names. */
  get definition(): Buffer {
    if (this.encodedNames) return this.encodedNames
    const out = new ByteWriter()
    for (const name of this.names) writeString(out, name)
    return (this.encodedNames = copyBytes(out.view()))
  }

  /** Returns this shape extended by `name`, or undefined if that exceeds the limits. */
  with(name: string): Shape | undefined {
    return name === this.lastName ? this.lastChild : this.findChild(name)
  }

  private findChild(name: string): Shape | undefined {
    let child = this.children?.get(name)
    if (!child) {
      if (this.names.length >= MAX_FIELDS || name.length > MAX_NAME_LENGTH) return undefined
      child = new Shape([...this.names, detachString(name)])
      ;(this.children ??= new Map()).set(name, child)
      countShape()
    }
    this.lastName = name
    return (this.lastChild = child)
  }

  private countUse(): void {
    if (++this.useCount !== USES_BEFORE_COMPILING) return
    const { names } = this
    const field = (name: string): string => `source[${toStringLiteral(name)}]`
    const object = (valueOf: (name: string, index: number) => string): string =>
      `({ ${names.map((name, index) => `${toPropertyKey(name)}: ${valueOf(name, index)}`).join()} })`
    const isOwn = `typeof value === 'number' || (typeof value === 'string' && value.length < ${MIN_SLICE_LENGTH})`
    const copyOf = (name: string): string => `(value = ${field(name)}, ${isOwn}) ? value : copy(value, depth)`
    const writes = names.map((name) => `sink.writeNested(${field(name)}, depth)`)
    this.copy = evaluateGeneratedCode(`return (source, copy, depth, value) => ${object(copyOf)}`)
    const shapeCheck = generateShapeCheck('source', names, 'return undefined')
    this.copyIfSameShape = evaluateGeneratedCode(
      `return (source, copy) => { ${shapeCheck} let value, depth = 1; return ${object(copyOf)} }`,
    )
    const readPrimitive = (name: string, index: number): string => `
      let field${index} = ${field(name)}
      if (typeof field${index} === 'string') { if (detaches) field${index} = detachString(field${index}) }
      else if (typeof field${index} !== 'number' && !isStorablePrimitive(field${index})) return undefined`
    this.copyIfFlat = evaluateGeneratedCode(
      `return (source, detaches) => {
        ${shapeCheck}
        ${names.map(readPrimitive).join('\n')}
        return ${object((_, index) => `field${index}`)}
      }`,
      { detachString, isStorablePrimitive },
    )
    this.read = evaluateGeneratedCode(`return (source) => ${object(() => 'source.read()')}`)
    this.write = evaluateGeneratedCode(`return (source, sink, depth) => { ${writes.join(';')} }`)
  }
}

function isStorablePrimitive(value: unknown): boolean {
  return typeof value === 'object' ? value === null : typeof value !== 'function' && typeof value !== 'symbol'
}

let root = new Shape([])
let shapeCount = 0

// Bounds the memory used by objects with dynamic property names. After a reset, common shapes are soon recreated.
function countShape(): void {
  if (++shapeCount < MAX_SHAPES) return
  root = new Shape([])
  shapeCount = 0
}

/** Returns a function that tells whether a value is a plain object with exactly the fields `names`, in that order. */
export function compileShapeCheck(names: readonly string[]): (value: unknown) => boolean {
  return evaluateGeneratedCode(
    `return (object) => { ${generateShapeCheck('object', names, 'return false')} return true }`,
  )
}

export function getEmptyShape(): Shape {
  return root
}

/** Returns undefined if `fields` must be encoded as a dictionary. */
export function getShape(fields: Fields): Shape | undefined {
  let shape: Shape | undefined = root
  for (const name in fields) {
    shape = shape.with(name)
    if (shape === undefined) break
  }
  return shape
}
