export * from '../../state/conformance/index.ts'
export { testDriver, type RestartOptions, type TestDriver, type TestDriverOptions } from './test-driver.ts'
export type { TestDeadLetter } from './dead-letter-recorder.ts'
