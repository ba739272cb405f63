/** Describes JSON that a schema accepts and returns unchanged. The schema may accept more than this. */
export type RawCheck =
  | { readonly kind: 'any' | 'string' | 'number' | 'boolean' | 'null' }
  /** A string, number, boolean or null that is decoded for `accepts`. */
  | { readonly kind: 'scalar'; readonly accepts: (value: unknown) => boolean }
  | { readonly kind: 'array' | 'dictionary'; readonly element: RawCheck }
  /** An object with only `fields`, in that order. */
  | { readonly kind: 'object'; readonly fields: readonly RawCheckField[] }
  | { readonly kind: 'union'; readonly options: readonly RawCheck[] }

export interface RawCheckField {
  readonly name: string
  readonly check: RawCheck
  readonly isOptional: boolean
}

/** Locates the raw fields at or below one path in the records: those that the schema transforms with `toRawJson`. */
export interface RawFieldPlan {
  /** Set if the value at this path is raw. If its bytes pass the check, the reader returns them as a `RawJson`. */
  readonly check?: RawCheck
  /** Set if a wrapper outside the transform accepts `null`, which then does not become a `RawJson`. */
  readonly isNullable?: boolean
  readonly fields?: ReadonlyMap<string, RawFieldPlan>
  readonly element?: RawFieldPlan
}
