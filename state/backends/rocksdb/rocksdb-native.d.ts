// The part of the package that the backend uses. It ships no types.
declare module 'rocksdb-native' {
  export interface Options {
    writeBufferSize?: number
    tableBlockSize?: number
    maxBackgroundJobs?: number
    maxFileOpeningThreads?: number
  }

  export interface Batch {
    flush(): Promise<void>
  }

  export interface ReadBatch extends Batch {
    get(key: Buffer): Promise<Buffer | null>
  }

  export interface WriteBatch extends Batch {
    tryPut(key: Buffer, value: Buffer): void
    tryDelete(key: Buffer): void
    tryDeleteRange(start: Buffer, end: Buffer): void
  }

  export default class RocksDB {
    constructor(path: string, options?: Options)
    readonly path: string
    ready(): Promise<void>
    read(options: { autoDestroy: true }): ReadBatch
    write(options: { autoDestroy: true }): WriteBatch
    iterator(range: {
      gt: Buffer
      lt: Buffer
      capacity: number
      values: boolean
    }): AsyncIterable<{ key: Buffer; value: Buffer | null }>
    getProperty(name: string): Promise<string | undefined>
    compactRange(): Promise<void>
    close(): Promise<void>
  }
}
