import { readFileSync } from 'node:fs'
import { expect, test } from '@jest/globals'
import { createTestDriver } from '../../runtime/test-support/drive.ts'
import { defineRulesJob } from '../test-support/job.ts'

/** The answers of Apache Flink 2.2.1, recorded by test-support/flink-cep. */
const vectors = readFileSync(new URL('../test-support/fixtures/sequences.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line))

test.each(vectors)('case $seed matches as Flink CEP does', async (vector) => {
  const { seed, steps, endsWithAbsence, within, maxOutOfOrderness, events, matches } = vector
  const sequence = steps.map((type, index) => ({
    match: { type },
    absent: endsWithAbsence && index === steps.length - 1,
  }))
  const records = events.map(([id, ts, type]) => ({ id, ts, type }))
  const driver = await createTestDriver(defineRulesJob(maxOutOfOrderness))
  await driver.send('rules', { key: 'sequence', value: { groupBy: ['id'], sequence, within } })
  await driver.send('records', ...records.slice(0, seed))
  if (seed % 4 === 3) {
    await driver.checkpoint()
    await driver.restart({ parallelism: 2 })
  }
  // Flink's last watermark passes every deadline. Here the end of input does not, so a later record must.
  await driver.send('records', ...records.slice(seed), { id: 0, ts: 10_000 })

  const alerts = driver.output<any>('alerts').map(({ group, time }) => [group.id, time])
  const expected = matches.map(([id, first, last]) => [id, endsWithAbsence ? first + within : last])
  expect(alerts.sort((a, b) => a[0] - b[0])).toEqual(expected)
})
