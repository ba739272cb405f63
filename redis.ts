// The entry point `millrace/redis`.
export * from './connectors/redis/index.ts'
export * from './state/backends/redis/index.ts'
