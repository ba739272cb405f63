export { backendConformance } from './backend.ts'
export type { ConformanceCase } from './case.ts'
export { storageConformance } from './storage.ts'
