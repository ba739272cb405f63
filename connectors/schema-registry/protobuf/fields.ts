import type { Enum, Field, Type } from 'protobufjs'

export function getMessageType({ resolvedType }: Field): Type | undefined {
  return resolvedType && 'fields' in resolvedType ? resolvedType : undefined
}

export function getEnumType({ resolvedType }: Field): Enum | undefined {
  return resolvedType && 'values' in resolvedType ? resolvedType : undefined
}

/** Returns the entry type of a map field, or undefined if `field` is not a map. */
export function getMapEntryType(field: Field): Type | undefined {
  const type = getMessageType(field)
  return type?.options?.map_entry ? type : undefined
}

export function isLong({ type, resolvedType }: Field): boolean {
  return !resolvedType && type.endsWith('64')
}

export function isSigned({ type }: Field): boolean {
  return !type.startsWith('u') && !type.startsWith('fixed')
}
