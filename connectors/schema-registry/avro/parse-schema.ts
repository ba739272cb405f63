import { inspect } from 'node:util'
import { parseWithBigints } from '../../../core/formats/json/large-integers.ts'
import type { Schema } from '../language.ts'
import { isRecord } from '../validation.ts'
import { PRIMITIVES, type Annotation, type AvroField, type AvroKind, type AvroType } from './types.ts'

type Definition = Record<string, unknown>

/**
 * Parses a schema as Confluent's Java deserializer does: any string is a name, a name may be used before its
 * definition, and defaults are not validated.
 */
export function parseAvro({ text, imports }: Schema): AvroType {
  const parser = new SchemaParser()
  // One schema may be imported under several names.
  for (const imported of new Set(imports.values())) parser.parse(parseWithBigints(imported), '')
  const type = parser.parse(parseWithBigints(text), '')
  return parser.resolveReferences(type)
}

class SchemaParser {
  private readonly definitions = new Map<string, AvroType>()
  /** Maps the placeholder for each use of a name to the full names that it may refer to. */
  private readonly references = new Map<AvroType, string[]>()
  private readonly resolved = new Set<AvroType>()

  parse(schema: unknown, namespace: string): AvroType {
    if (Array.isArray(schema)) return { kind: 'union', branches: schema.map((each) => this.parse(each, namespace)) }
    if (typeof schema === 'string') return this.parseName(schema, {}, namespace)
    if (!isRecord(schema)) throw new Error(`expected a type, not ${inspect(schema)}`)
    const { type } = schema
    if (type === 'array') return { kind: type, element: this.parse(schema.items, namespace) }
    if (type === 'map') return { kind: type, element: this.parse(schema.values, namespace) }
    if (type === 'record' || type === 'error' || type === 'enum' || type === 'fixed') {
      const named = this.parseDefinition(schema, namespace)
      this.definitions.set(named.name, named)
      return named
    }
    return typeof type === 'string' ? this.parseName(type, schema, namespace) : this.parse(type, namespace)
  }

  /** Replaces the placeholders in `type`, and in the types that it uses. */
  resolveReferences(input: AvroType): AvroType {
    const names = this.references.get(input)
    const type = names ? names.map((name) => this.definitions.get(name)).find(Boolean) : input
    if (!type) throw new Error(`undefined type name: ${names![0]}`)
    if (this.resolved.has(type)) return type
    this.resolved.add(type)
    if (type.kind === 'union') type.branches = type.branches.map((branch) => this.resolveReferences(branch))
    else if ('element' in type) type.element = this.resolveReferences(type.element)
    else if (type.kind === 'record') for (const field of type.fields) field.type = this.resolveReferences(field.type)
    return type
  }

  private parseName(name: string, schema: Definition, namespace: string): AvroType {
    const kind = PRIMITIVES.find((primitive) => primitive === name)
    if (kind) return { kind, ...parseAnnotation(schema) }
    const placeholder: AvroType = { kind: 'null' }
    this.references.set(placeholder, [qualifyName(name, namespace), name])
    return placeholder
  }

  private parseDefinition(schema: Definition, enclosingNamespace: string): AvroKind<'record' | 'enum' | 'fixed'> {
    const ownNamespace = typeof schema.namespace === 'string' ? schema.namespace : enclosingNamespace
    const name = qualifyName(requireName(schema), ownNamespace)
    const namespace = name.slice(0, Math.max(0, name.lastIndexOf('.')))
    const aliases = listAliases(schema).map((alias) => qualifyName(alias, namespace))
    if (schema.type === 'fixed') {
      const size = schema.size as number
      if (!Number.isInteger(size) || size < 0) throw new Error(`fixed ${name} has the size ${inspect(size)}`)
      return { kind: 'fixed', name, aliases, size, ...parseAnnotation(schema) }
    }
    if (schema.type === 'enum') {
      const symbols = requireArray(schema, 'symbols').map(String)
      return {
        kind: 'enum',
        name,
        aliases,
        symbols,
        defaultSymbol: symbols.find((symbol) => symbol === schema.default),
      }
    }
    const fields = requireArray(schema, 'fields').map((field) => this.parseField(field as Definition, namespace))
    if (new Set(fields.map((field) => field.name)).size < fields.length) {
      throw new Error(`record ${name} has a duplicate field name`)
    }
    return { kind: 'record', name, aliases, fields }
  }

  private parseField(field: Definition, namespace: string): AvroField {
    const name = requireName(field)
    return { name, aliases: listAliases(field), type: this.parse(field.type, namespace), defaultJson: field.default }
  }
}

/** The specification requires readers to ignore an invalid logical type. */
function parseAnnotation({ logicalType, precision, scale }: Annotation): Annotation {
  if (typeof logicalType !== 'string') return {}
  if (logicalType !== 'decimal') return { logicalType }
  const isValid = !scale || (Number.isInteger(scale) && scale > 0 && scale <= (precision ?? Infinity))
  return isValid ? { logicalType, precision, scale } : {}
}

function qualifyName(name: string, namespace: string): string {
  if (name.includes('.')) return name.replace(/^\./, '')
  return namespace === '' ? name : `${namespace}.${name}`
}

function listAliases({ aliases }: Definition): string[] {
  return Array.isArray(aliases) ? aliases.map(String) : []
}

function requireName(schema: Definition): string {
  if (typeof schema?.name === 'string') return schema.name
  throw new Error(`expected a name in ${inspect(schema, { depth: 0, breakLength: Infinity })}`)
}

function requireArray(schema: Definition, key: string): unknown[] {
  if (Array.isArray(schema[key])) return schema[key]
  throw new Error(`${String(schema.type)} ${requireName(schema)} has no array of ${key}`)
}
