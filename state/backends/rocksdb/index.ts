export { rocksdbBackend, type RocksdbBackendOptions } from './descriptor.ts'
