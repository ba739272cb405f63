import { evaluateGeneratedCode, toPropertyKey } from '../../../core/util/generate.ts'
import { BRANCHES_KEY, extractBranches, findAmbiguousDepth, listAmbiguousFields, VALUE_KEY } from './branch-hints.ts'
import { decimalToText } from './decimal.ts'
import { encodeDefault } from './defaults.ts'
import { AvroInput } from './input.ts'
import {
  getDecimalScale,
  findByName,
  listBranches,
  listRecords,
  describeAvroType,
  type AvroField,
  type AvroKind,
  type AvroType,
} from './types.ts'
import { BranchValue, getBranchSelector, type BranchSelector, getBranchName, TYPE_KEY } from './unions.ts'

export type Read = (input: AvroInput) => unknown

const ROOT_LOCATION = 'the record'

/** The types that each writer type can be promoted to. */
const PROMOTIONS: Partial<Record<AvroType['kind'], AvroType['kind'][]>> = {
  int: ['long', 'float', 'double'],
  long: ['float', 'double'],
  float: ['double'],
  string: ['bytes'],
  bytes: ['string'],
}

/**
 * Compiles a function that decodes data of `writerType` as `readerType`, by Avro's schema resolution rules. A mismatch
 * throws only when a record reaches it, since it may be in a union branch that no record uses.
 */
export class ReaderCompiler {
  /** Whether a record type is recursive, so that values may be nested to any depth. */
  hasRecursiveType = false
  private readonly typesInProgress = new Set<AvroType>()
  private readonly records = new Map<AvroType, Map<AvroType, Read>>()

  constructor(private readonly longsAsBigints: boolean) {}

  /** With a `typeField`, a record gets the writer's name in that field, and may be read as a record of another name. */
  compileRoot(writerType: AvroType, readerType: AvroType, typeField: string | undefined): Read {
    const read = compileBranches(writerType, (branch) => {
      if (typeField === undefined || branch.kind !== 'record')
        return this.compileBranch(branch, readerType, ROOT_LOCATION, false)
      const readRecord = this.compileBranch(branch, readerType, ROOT_LOCATION, true)
      return (input) => {
        const value = readRecord(input)
        const record = (value instanceof BranchValue ? value.value : value) as Record<string, unknown>
        record[typeField] = branch.name
        return value
      }
    })
    const depth = findAmbiguousDepth(readerType)
    if (depth < 0) return read
    const fields = [{ name: VALUE_KEY, depth }]
    return (input) => {
      const wrapper = extractBranches({ [VALUE_KEY]: read(input) }, fields)
      return BRANCHES_KEY in wrapper ? wrapper : wrapper[VALUE_KEY]
    }
  }

  private compile(writerType: AvroType, readerType: AvroType, location = ROOT_LOCATION): Read {
    // As in Java, a nested record may have been renamed, if no other record could have been written there.
    const allowsRename = listRecords(writerType).length === 1
    return compileBranches(writerType, (branch) => this.compileBranch(branch, readerType, location, allowsRename))
  }

  private compileBranch(writerType: AvroType, readerType: AvroType, location: string, allowsRename: boolean): Read {
    const candidates = listBranches(readerType)
    const records = listRecords(readerType)
    const renamed = allowsRename && writerType.kind === 'record' && records.length === 1 ? records[0] : undefined
    const target = findBestMatch(writerType, candidates) ?? renamed
    if (!target) {
      const mismatch = `${location} is ${describeAvroType(writerType)}, but the job's schema has ${candidates.map(describeAvroType).join(' or ')}`
      const isRenamed = location === ROOT_LOCATION && writerType.kind === 'record' && records.length === 1
      return createThrower(
        isRenamed
          ? `${mismatch}. To read it as that record, add '${writerType.name}' to the record's aliases, or set typeField`
          : mismatch,
      )
    }
    const read = this.compileMatch(writerType, target, location)
    return readerType.kind === 'union' ? identifyBranch(read, target, getBranchSelector(readerType)) : read
  }

  private compileMatch(writerType: AvroType, target: AvroType, location: string): Read {
    switch (writerType.kind) {
      case 'record':
        return this.compileRecord(writerType, target as typeof writerType)
      case 'enum':
        return createEnumReader(writerType, target as typeof writerType, location)
      case 'array':
        return createArrayReader(this.compile(writerType.element, (target as typeof writerType).element, location))
      case 'map':
        return createMapReader(this.compile(writerType.element, (target as typeof writerType).element, location))
      default:
        return this.compileScalar(writerType, target)
    }
  }

  private compileScalar(writerType: AvroType, target: AvroType): Read {
    if (target.kind === 'string') return (input) => input.readString()
    if (target.kind === 'bytes' || target.kind === 'fixed') {
      const size = target.kind === 'fixed' ? target.size : undefined
      const scale = getDecimalScale(target)
      return scale === undefined
        ? (input) => input.readBytes(size)
        : (input) => decimalToText(input.readBytes(size), scale)
    }
    if (writerType.kind === 'null') return () => null
    if (writerType.kind === 'boolean') return (input) => input.readBoolean()
    if (writerType.kind === 'float') return (input) => input.readFloat()
    if (writerType.kind === 'double') return (input) => input.readDouble()
    if (target.kind === 'long' && this.longsAsBigints) return (input) => BigInt(input.readLong())
    if (writerType.kind === 'int') return (input) => input.readInt()
    return target.kind === 'long' ? (input) => input.readLong() : (input) => Number(input.readLong())
  }

  private compileRecord(writerType: AvroKind<'record'>, readerType: AvroKind<'record'>): Read {
    const known = this.records.get(writerType) ?? new Map<AvroType, Read>()
    this.records.set(writerType, known)
    this.hasRecursiveType ||= this.typesInProgress.has(writerType)
    if (known.has(readerType)) return known.get(readerType)!
    // A forward reference for recursive record types.
    known.set(readerType, (input) => read(input))
    this.typesInProgress.add(writerType)
    const read = this.generateRecord(writerType, readerType)
    this.typesInProgress.delete(writerType)
    known.set(readerType, read)
    return read
  }

  private generateRecord(writerType: AvroKind<'record'>, readerType: AvroKind<'record'>): Read {
    const sources = readerType.fields.map((field) => findSource(field, writerType.fields))
    const missingField = readerType.fields.find((field, index) => !sources[index] && !encodeDefault(field))
    if (missingField)
      return createThrower(`field ${missingField.name} of the job's schema was not written, and has no valid default`)

    const scope: Record<string, Read> = {}
    const reads = writerType.fields.map((field, index) => {
      const type = readerType.fields[sources.indexOf(field)]?.type ?? field.type
      scope[`read${index}`] = this.compile(field.type, type, `field ${field.name}`)
      return `const field${index} = read${index}(input)`
    })
    const properties = readerType.fields.map((field, index) => {
      const source = sources[index]
      if (source) return `${toPropertyKey(field.name)}: field${writerType.fields.indexOf(source)}`
      scope[`default${index}`] = this.compileDefault(field.type, encodeDefault(field)!)
      return `${toPropertyKey(field.name)}: default${index}()`
    })
    const code = `return (input) => {\n${reads.join('\n')}\nreturn { ${properties.join()} }\n}`
    const read = evaluateGeneratedCode<(input: AvroInput) => Record<string, unknown>>(code, scope)
    const ambiguousFields = listAmbiguousFields(readerType)
    return ambiguousFields.length === 0 ? read : (input) => extractBranches(read(input), ambiguousFields)
  }

  /** The default is decoded for each record, so that no two records share an object. */
  private compileDefault(type: AvroType, encoded: Buffer): () => unknown {
    const read = this.compile(type, type)
    const input = new AvroInput()
    return () => read(input.open(encoded, 0, encoded.length))
  }
}

function compileBranches(writerType: AvroType, compileBranch: (branch: AvroType) => Read): Read {
  if (writerType.kind !== 'union') return compileBranch(writerType)
  const branches = writerType.branches.map(compileBranch)
  return (input) => input.readChoice(branches)(input)
}

/** Adds the `$type` or `BranchValue` that the encoder needs to select `branch` again. */
function identifyBranch(read: Read, branch: AvroType, selector: BranchSelector): Read {
  const name = getBranchName(branch)
  if (selector.isTagged(branch)) return (input) => ({ [TYPE_KEY]: name, ...(read(input) as object) })
  if (!selector.isAmbiguous) return read
  return (input) => {
    const value = read(input)
    return selector.selects(branch, value) ? value : new BranchValue(name, value)
  }
}

function findSource(field: AvroField, writerType: AvroField[]): AvroField | undefined {
  return (
    writerType.find(({ name }) => name === field.name) ?? writerType.find(({ name }) => field.aliases.includes(name))
  )
}

function findBestMatch(writerType: AvroType, candidates: AvroType[]): AvroType | undefined {
  const compatible = candidates.filter((candidate) => hasSameLogicalType(writerType, candidate))
  const sameKind = compatible.filter((candidate) => candidate.kind === writerType.kind)
  if (!('name' in writerType))
    return sameKind[0] ?? compatible.find(({ kind }) => PROMOTIONS[writerType.kind]?.includes(kind))
  const named = (sameKind as (typeof writerType)[]).filter(
    (each) => !('size' in writerType) || getFixedSize(each) === writerType.size,
  )
  return findByName(named, writerType.name)
}

function getFixedSize(type: AvroType): number | undefined {
  return type.kind === 'fixed' ? type.size : undefined
}

/** Reading milliseconds as microseconds, or a decimal at another scale, would silently change the value. */
function hasSameLogicalType(writerType: AvroType, readerType: AvroType): boolean {
  const areAnnotated = 'logicalType' in writerType && 'logicalType' in readerType
  return (
    !areAnnotated ||
    (writerType.logicalType === readerType.logicalType && getDecimalScale(writerType) === getDecimalScale(readerType))
  )
}

function createThrower(reason: string): () => never {
  return () => {
    throw new Error(reason)
  }
}

function createEnumReader(writerType: AvroKind<'enum'>, readerType: AvroKind<'enum'>, location: string): Read {
  const symbols = writerType.symbols.map((symbol) => {
    const known = readerType.symbols.includes(symbol) ? symbol : readerType.defaultSymbol
    return known ?? createThrower(`${location} is ${symbol}, which is not a symbol of the job's schema`)
  })
  return (input) => {
    const symbol = input.readChoice(symbols)
    return typeof symbol === 'string' ? symbol : symbol()
  }
}

function createArrayReader<T>(readItem: (input: AvroInput) => T): (input: AvroInput) => T[] {
  return (input) => {
    const items = []
    for (let count = input.readBlockCount(); count > 0; count = input.readBlockCount()) {
      while (count-- > 0) items.push(readItem(input))
    }
    return items
  }
}

function createMapReader(readValue: Read): Read {
  const readEntries = createArrayReader((input) => [input.readString(), readValue(input)] as const)
  return (input) => Object.fromEntries(readEntries(input))
}
