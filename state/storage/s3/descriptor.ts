import { importPeer } from '../../../core/util/peer-dependency.ts'
import type { CheckpointStorage, StorageDescriptor } from '../../../core/spi/storage.ts'
import { type S3Settings, type S3StorageOptions, toSettings } from './settings.ts'

/**
 * Returns a checkpoint storage in S3, or in a compatible server that supports conditional writes. Requires the package
 * `@aws-sdk/client-s3`.
 *
 * @example
 * const options: RunOptions = { checkpoints: s3Storage({ url: 's3://my-bucket/millrace', region: 'eu-west-1' }) }
 */
export function s3Storage(options: S3StorageOptions): StorageDescriptor {
  const settings = toSettings(options)
  const description = `s3://${settings.bucket}/${settings.prefix}`
  return { kind: 'storage', description, module: import.meta.url, options: settings }
}

export async function openStorage(settings: S3Settings): Promise<CheckpointStorage> {
  await importPeer(import('@aws-sdk/client-s3'), '@aws-sdk/client-s3', 'S3 checkpoint storage')
  const { S3Storage } = await import('./storage.ts')
  return new S3Storage(settings)
}
