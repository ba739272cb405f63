/** The fields of each query's primary key. A query that has any updates its rows, and the others only append. */
export const KEY_FIELDS = {
  q1: [],
  q2: [],
  q3: [],
  q4: ['category'],
  q5: [],
  q7: [],
  q8: [],
  q9: ['id'],
  q11: [],
  q15: ['day'],
  q17: ['auction', 'day'],
  q18: ['bidder', 'auction'],
  q19: ['auction', 'rank'],
  q20: [],
} satisfies Record<string, string[]>

export type QueryName = keyof typeof KEY_FIELDS

export const QUERY_NAMES = Object.keys(KEY_FIELDS) as QueryName[]

/** Each count gives Flink on the heap work for 80 s or more, since its compilers are busy for most of the first minute. */
export function getEventCount(query: QueryName): number {
  if (['q2', 'q3', 'q8'].includes(query)) return 42_000_000
  if (['q1', 'q5', 'q11', 'q15', 'q17'].includes(query)) return 24_000_000
  if (['q4', 'q7', 'q18'].includes(query)) return 15_000_000
  return query === 'q9' ? 6_000_000 : 9_000_000
}

/** Each of Millrace's backends, with the peer that it is compared with. */
export const SYSTEM_PAIRS = [
  ['millrace-heap', 'flink-heap'],
  ['millrace-redis', 'flink-rocksdb'],
] as const

export type NexmarkSystem = (typeof SYSTEM_PAIRS)[number][number]
