// The first byte of an encoded value. Part of the stored format: see docs/state-format.md.

export const UNDEFINED = 0
export const NULL = 1
export const FALSE = 2
export const TRUE = 3
export const POSITIVE = 4
export const NEGATIVE = 5
export const DOUBLE = 6
export const BIGINT = 7
export const UTF8 = 8
export const UTF16 = 9
export const ARRAY = 10
export const HOLE = 11
export const NEW_SHAPE = 12
export const KNOWN_SHAPE = 13
export const DICTIONARY = 14
export const BARE_DICTIONARY = 15
export const DATE = 16
export const MAP = 17
export const SET = 18
export const REGEXP = 19
export const BINARY = 20
/** Precedes a value that has a `REFERENCE`. Its objects are numbered from 0, in the order in which they end. */
export const GRAPH = 21
export const REFERENCE = 22
/** A typed array over an `ArrayBuffer` that another part of the value shares. */
export const VIEW = 23
export const RAW_JSON = 24
/** The tag is this value plus the length of the ASCII string. */
export const SHORT_ASCII = 32
export const SHORT_ASCII_LIMIT = 32
/** The tag is this value plus the non-negative integer. */
export const SMALL_INTEGER = 128
export const SMALL_INTEGER_LIMIT = 128
