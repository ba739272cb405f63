export type { PostgresSinkOptions, PostgresTlsOptions } from './options.ts'
export { postgresSink } from './sink.ts'
