import { ZERO_UUID } from './wire.ts'

// A server that stops below Metadata 10 has no topic ids. A substitute made from the name then identifies the topic.
// The upgrade of such a server must not look as if every topic had been deleted and created again.

const SUBSTITUTE_PREFIX = 'name:'

export function isSubstituteTopicId(topicId: string): boolean {
  return topicId.startsWith(SUBSTITUTE_PREFIX)
}

/** Whether two ids that were seen for one topic name may be of the same topic. */
export function mayBeSameTopic(topicId: string, otherTopicId: string): boolean {
  return topicId === otherTopicId || isSubstituteTopicId(topicId) || isSubstituteTopicId(otherTopicId)
}

/** Returns the id to use for a topic in a metadata response. It stays `knownId` unless the topic is certainly new. */
export function resolveTopicId({ name, id }: { name: string; id: string }, knownId: string | undefined): string {
  // The trailing space ends the name, since a partition number may be appended to make a key.
  const topicId = id === ZERO_UUID ? `${SUBSTITUTE_PREFIX}${name} ` : id
  return knownId !== undefined && mayBeSameTopic(knownId, topicId) ? knownId : topicId
}
