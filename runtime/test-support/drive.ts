import { afterEach } from '@jest/globals'
import { defineJob, type DataStream, type Job } from 'millrace'
import { iterableSource } from 'millrace/io'
import { testDriver, type TestDriver, type TestDriverOptions } from 'millrace/testing'

const drivers: TestDriver[] = []

afterEach(async () => {
  for (const driver of drivers.splice(0)) await driver.close()
})

/** A driver that is closed when the test ends. */
export async function createTestDriver(job: Job, options?: TestDriverOptions) {
  const driver = await testDriver(job, options)
  drivers.push(driver)
  return driver
}

/** A job from the source 'in' to the sink 'out'. */
export function definePipelineJob<T = any>(build: (input: DataStream<T>) => DataStream<any>) {
  return defineJob('pipeline', (env) => build(env.fromSource('in', iterableSource<T>([]))).print('out'))
}
