import { afterEach, expect, test } from '@jest/globals'
import { findFreePort } from '../services/index.ts'
import { killJobs, startJob } from '../support/index.ts'

afterEach(killJobs)

test('a job with reconnect: false fails if there is no server', async () => {
  const job = startJob('it-tests/io/jobs/print-socket.ts', {}, { env: { PORT: String(await findFreePort()) } })
  expect(await job.exited).toBe(3)
  expect(job.stderr).toMatch(/No connection to .*ECONNREFUSED.*nc -lk/)
})
