import { CONSUMER_REPLICA_ID, Fetch, LAST_FETCH_VERSION_BY_NAME, READ_COMMITTED } from '../client/apis/records.ts'
import { isSubstituteTopicId } from '../client/topic-ids.ts'
import type { RequestOf } from '../client/wire.ts'
import { FetchSize } from './fetch-size.ts'
import type { IdentifiedPartition } from './partition-buffer.ts'

type FetchRequest = RequestOf<typeof Fetch>

export interface FetchPartition {
  readonly offset: number
  readonly maxBytes: number
  readonly leaderEpoch: number
}

const MAX_RESPONSE_BYTES = 4 * 1024 * 1024
const RESPONSE_GROWTH_FACTOR = 1.25
const NO_SESSION = 0

const FetchByName = { ...Fetch, version: LAST_FETCH_VERSION_BY_NAME }

/** Returns the versions of Fetch that can identify all of `partitions`. */
export function selectFetchApi(partitions: Iterable<IdentifiedPartition>): typeof Fetch {
  return Iterator.from(partitions).some(({ topicId }) => isSubstituteTopicId(topicId)) ? FetchByName : Fetch
}

/** Creates a sessionless fetch request with no long poll. */
export function createFetchRequest(
  requested: Iterable<[IdentifiedPartition, FetchPartition]>,
  isolation: number,
): FetchRequest {
  const topics: FetchRequest['topics'] = []
  // The order is kept, since the broker fills the response in it.
  for (const [{ topic, topicId, partition }, fetchPartition] of requested) {
    if (topics.at(-1)?.id !== topicId) topics.push({ name: topic, id: topicId, partitions: [] })
    topics.at(-1)!.partitions.push({ partition, lastFetchedEpoch: -1, logStartOffset: -1, ...fetchPartition })
  }
  return {
    replica: CONSUMER_REPLICA_ID,
    maxWait: 0,
    minBytes: 1,
    maxBytes: MAX_RESPONSE_BYTES,
    isolation,
    sessionId: NO_SESSION,
    sessionEpoch: -1,
    topics,
    forgotten: [],
    rack: '',
  }
}

/** An incremental fetch session (KIP-227), in which unchanged partitions are omitted from requests and responses. */
export class FetchSession {
  readonly fetchSize = new FetchSize(MAX_RESPONSE_BYTES, RESPONSE_GROWTH_FACTOR, MAX_RESPONSE_BYTES)
  private id = NO_SESSION
  private epoch = 0
  private sessionPartitions = new Map<IdentifiedPartition, FetchPartition>()

  buildRequest(requested: Map<IdentifiedPartition, FetchPartition>, maxWait: number, rack: string): FetchRequest {
    const { sessionPartitions } = this
    const changed: [IdentifiedPartition, FetchPartition][] = []
    for (const entry of requested) {
      const [partition, { offset, maxBytes }] = entry
      const previous = sessionPartitions.get(partition)
      if (
        previous?.offset !== offset ||
        previous.maxBytes !== maxBytes ||
        previous.leaderEpoch !== entry[1].leaderEpoch
      ) {
        changed.push(entry)
      }
    }
    const removed = [...sessionPartitions.keys()].filter((partition) => !requested.has(partition))
    const forgotten = Array.from(
      Map.groupBy(removed, ({ topicId }) => topicId),
      ([id, group]) => ({ name: group[0]!.topic, id, partitions: group.map(({ partition }) => partition) }),
    )
    const request = createFetchRequest(changed, READ_COMMITTED)
    return {
      ...request,
      maxWait,
      maxBytes: this.fetchSize.bytes,
      sessionId: this.id,
      sessionEpoch: this.epoch,
      forgotten,
      rack,
    }
  }

  /** `id` is `NO_SESSION` if the broker's session cache is full. */
  onResponse(id: number, requested: Map<IdentifiedPartition, FetchPartition>): void {
    this.id = id
    this.epoch = id === NO_SESSION ? 0 : (this.epoch % 0x7fffffff) + 1
    this.sessionPartitions = id === NO_SESSION ? new Map() : requested
  }
}
