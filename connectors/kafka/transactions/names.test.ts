import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { checkTopicName } from '../client/topics.ts'
import { isInternalTopic, getMarkerTopic, getTransactionalId } from './names.ts'

test('the names are part of the stored format', () => {
  expect([getMarkerTopic('water-alerts'), getTransactionalId('water-alerts', '2'), getMarkerTopic('a_b')]).toEqual([
    'millrace-water-alerts-commits',
    'millrace-water-alerts/2',
    'millrace-a-b.648fa9b31bc7ff7e-commits',
  ])
})

test("any two job names give valid topics that Kafka's metrics can tell apart", async () => {
  const name = fc.oneof(
    fc.string({ unit: fc.constantFrom('a', '.', '_', '-', '/'), minLength: 1, maxLength: 3 }),
    fc.string({ unit: 'grapheme', minLength: 1 }).map((suffix) => 'x'.repeat(300) + suffix),
  )
  await fc.assert(
    fc.property(fc.uniqueArray(name, { minLength: 2, maxLength: 20 }), (names) => {
      const topics = names.map((each) => checkTopicName(getMarkerTopic(each), 'topic'))
      return (
        topics.every(isInternalTopic) &&
        new Set(topics.map((topic) => topic.replaceAll('.', '_'))).size === names.length
      )
    }),
    { seed: 1 },
  )
})
