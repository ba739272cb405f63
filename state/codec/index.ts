export { Copier, copyGraph, copyValue, copyDetached } from './copy.ts'
export { decodeValue, ValueDecoder } from './decode.ts'
export { encodeValue, ValueEncoder } from './encode.ts'
