/** The logical type attributes of a schema. */
export interface Annotation {
  logicalType?: string
  precision?: number
  scale?: number
}

export interface Named {
  name: string
  aliases: string[]
}

export interface AvroField extends Named {
  type: AvroType
  /** The default as it appears in the schema, which may be invalid for `type`. Undefined if there is none. */
  defaultJson: unknown
}

export const PRIMITIVES = ['null', 'boolean', 'int', 'long', 'float', 'double', 'string', 'bytes'] as const

export type AvroType =
  | ({ kind: (typeof PRIMITIVES)[number] } & Annotation)
  | ({ kind: 'fixed'; size: number } & Named & Annotation)
  | ({ kind: 'enum'; symbols: string[]; defaultSymbol: string | undefined } & Named)
  | ({ kind: 'record'; fields: AvroField[] } & Named)
  | { kind: 'array' | 'map'; element: AvroType }
  | { kind: 'union'; branches: AvroType[] }

export type AvroKind<Kind> = AvroType & { kind: Kind }

export function describeAvroType(type: AvroType): string {
  const scale = getDecimalScale(type)
  if (scale !== undefined) return `decimal of scale ${scale}`
  return 'name' in type ? `${type.kind} ${type.name}` : ('logicalType' in type && type.logicalType) || type.kind
}

/** Returns undefined unless `type` is a decimal. */
export function getDecimalScale(type: AvroType): number | undefined {
  const isDecimal = (type.kind === 'bytes' || type.kind === 'fixed') && type.logicalType === 'decimal'
  return isDecimal ? (type.scale ?? 0) : undefined
}

export function listBranches(type: AvroType): AvroType[] {
  return type.kind === 'union' ? type.branches : [type]
}

/** `type` if it is a record, or the record branches of a union. */
export function listRecords(type: AvroType): AvroKind<'record'>[] {
  return listBranches(type).filter((branch) => branch.kind === 'record')
}

export function hasField(record: AvroKind<'record'>, name: string): boolean {
  return record.fields.some((field) => field.name === name)
}

/** Finds a type by its full name, or else by an alias, or else as the only one with that name in any namespace. */
export function findByName<Type extends Named>(types: Type[], fullName: string): Type | undefined {
  const exact = types.find(({ name }) => name === fullName) ?? types.find(({ aliases }) => aliases.includes(fullName))
  if (exact) return exact
  const unqualified = types.filter(({ name }) => name.split('.').at(-1) === fullName.split('.').at(-1))
  return unqualified.length === 1 ? unqualified[0] : undefined
}
