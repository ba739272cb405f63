export { redisSink, type RedisSinkOptions } from './sink.ts'
