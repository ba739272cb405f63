import { checkTopicSettings, ensureTopic, type TopicSettings } from '../client/topic-creation.ts'
import type { Topics } from '../client/topics.ts'
import { createIdempotentProducer, type Producer } from '../produce/producer.ts'

/** Creates the topic `name` or checks the existing one against `settings`, and returns a producer for it. */
export async function openTopicProducer(
  topics: Topics,
  name: string,
  partitionCount: number,
  settings: TopicSettings,
): Promise<Producer> {
  await ensureTopic(topics, name, partitionCount, settings)
  const [producer] = await Promise.all([
    createIdempotentProducer(topics),
    checkTopicSettings(topics.cluster, name, settings),
  ])
  return producer
}
