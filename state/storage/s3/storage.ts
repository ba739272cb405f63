import { randomUUID } from 'node:crypto'
import { paginateListObjectsV2, S3 } from '@aws-sdk/client-s3'
import { type BackoffPolicy, sleepWithBackoff } from '../../../core/util/backoff.ts'
import { MillraceError } from '../../../core/util/errors.ts'
import type { CheckpointStorage } from '../../../core/spi/storage.ts'
import { getHttpStatus, toStorageError } from './errors.ts'
import type { S3Settings } from './settings.ts'

const NOT_FOUND = 404
const CONFLICT = 409
const PRECONDITION_FAILED = 412
const RANGE_NOT_SATISFIABLE = 416
const NOT_IMPLEMENTED = 501

const MAX_ATTEMPTS = 6
const CONFLICT_BACKOFF: BackoffPolicy = { initialDelayMs: 100, maxDelayMs: Infinity }
/** The metadata key by which `create` recognizes the object that it wrote. */
const WRITE_ID = 'millrace-write-id'
/** `~` is not allowed in file names, so a probe is never mistaken for a checkpoint file. */
const PROBE_SUFFIX = '.probe~'

export class S3Storage implements CheckpointStorage {
  private readonly s3: S3
  private readonly bucket: string
  private readonly prefix: string
  private supportsConditionalWrites = false

  constructor({ bucket, prefix, ...connection }: S3Settings) {
    this.bucket = bucket
    this.prefix = prefix
    this.s3 = new S3({
      ...connection,
      maxAttempts: MAX_ATTEMPTS,
      requestHandler: { connectionTimeout: 5000, socketTimeout: 30_000 },
      // The files have checksums of their own, and some compatible servers reject the SDK's.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
    })
  }

  create(name: string, bytes: Uint8Array): Promise<boolean> {
    return this.attempt('write', name, async () => {
      // Probed at the first write, so that reading checkpoints requires no write permission.
      if (!this.supportsConditionalWrites) await this.probeConditionalWrites()
      const writeId = randomUUID()
      // The SDK retries a PUT whose reply was lost, and the retry finds the object of the first attempt.
      return (await this.putIfAbsent(name, bytes, writeId)) || (await this.getWriteId(name)) === writeId
    })
  }

  read(name: string, range?: { offset: number; length: number }): Promise<Buffer | undefined> {
    return this.attempt('read', name, async () => {
      // HTTP has no empty range.
      const Range = range && `bytes=${range.offset}-${range.offset + Math.max(range.length, 1) - 1}`
      try {
        const { Body } = await this.s3.getObject({ ...this.getObjectAddress(name), Range })
        const bytes = await Body!.transformToByteArray()
        return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).subarray(0, range?.length)
      } catch (error) {
        if ((error as Error).name === 'NoSuchKey') return undefined
        if (getHttpStatus(error) === RANGE_NOT_SATISFIABLE) return Buffer.alloc(0)
        throw error
      }
    })
  }

  list(directory: string): Promise<string[]> {
    return this.attempt('list', directory, async () => {
      const query = { Bucket: this.bucket, Prefix: this.prefix + (directory && `${directory}/`), Delimiter: '/' }
      const names: string[] = []
      for await (const { Contents = [] } of paginateListObjectsV2({ client: this.s3 }, query)) {
        names.push(...Contents.map(({ Key }) => Key!.slice(this.prefix.length)))
      }
      // S3 consoles represent a directory as an empty object with its name.
      return names.filter((name) => name !== '' && !name.endsWith('/') && !name.endsWith(PROBE_SUFFIX))
    })
  }

  async delete(name: string): Promise<void> {
    await this.attempt('delete', name, () => this.s3.deleteObject(this.getObjectAddress(name)))
  }

  close(): Promise<void> {
    this.s3.destroy()
    return Promise.resolve()
  }

  private async putIfAbsent(name: string, Body: Uint8Array, writeId: string): Promise<boolean> {
    for (let attempt = 1; ; attempt++) {
      try {
        await this.s3.putObject({
          ...this.getObjectAddress(name),
          Body,
          IfNoneMatch: '*',
          Metadata: { [WRITE_ID]: writeId },
        })
        return true
      } catch (error) {
        if (getHttpStatus(error) === PRECONDITION_FAILED) return false
        if (getHttpStatus(error) === NOT_IMPLEMENTED) throw this.createUnsupportedError()
        // A conflict means that a concurrent write to this name is in progress, and may still fail.
        if (getHttpStatus(error) !== CONFLICT || attempt === MAX_ATTEMPTS) throw error
        await sleepWithBackoff(attempt - 1, CONFLICT_BACKOFF)
      }
    }
  }

  private async getWriteId(name: string): Promise<string | undefined> {
    try {
      return (await this.s3.headObject(this.getObjectAddress(name))).Metadata?.[WRITE_ID]
    } catch (error) {
      if (getHttpStatus(error) === NOT_FOUND) return undefined
      throw error
    }
  }

  /** A server that ignored the condition would let two copies of a job both commit the same checkpoint. */
  private async probeConditionalWrites(): Promise<void> {
    const name = randomUUID() + PROBE_SUFFIX
    await this.putIfAbsent(name, Buffer.from('first'), name)
    const overwrote = await this.putIfAbsent(name, Buffer.from('second'), name)
    await this.delete(name)
    if (overwrote) throw this.createUnsupportedError()
    this.supportsConditionalWrites = true
  }

  private createUnsupportedError(): MillraceError {
    return new MillraceError(
      'INVALID_OPTION',
      `The server of s3://${this.bucket} does not honour If-None-Match on writes, which keeps two copies of a job from ` +
        "overwriting each other's checkpoints. Upgrade it, or keep checkpoints in a directory",
    )
  }

  private getObjectAddress(name: string): { Bucket: string; Key: string } {
    return { Bucket: this.bucket, Key: this.prefix + name }
  }

  private attempt<T>(verb: string, name: string, action: () => Promise<T>): Promise<T> {
    return action().catch((error: unknown) => {
      throw toStorageError(error, `${verb} s3://${this.bucket}/${this.prefix}${name}`)
    })
  }
}
