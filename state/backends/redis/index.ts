export { redisBackend } from './descriptor.ts'
export type { RedisBackendOptions, RedisTlsOptions } from './settings.ts'
