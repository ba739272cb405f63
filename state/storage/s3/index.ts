export { s3Storage } from './descriptor.ts'
export type { S3StorageOptions } from './settings.ts'
