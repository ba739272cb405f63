export { bytes } from './bytes.ts'
export { json, type JsonOptions } from './json/json.ts'
export { text } from './text.ts'
