// A storage whose root is one job's directory in Kafka, so that all conformance cases share that job's topics.
import { kafkaStorage } from '../../../connectors/kafka/index.ts'
import { getChildStorage, openStorage as openDescriptor } from '../../../state/storage/open.ts'
import { getKafkaBrokers } from '../../support/index.ts'

export function jobStorage(jobName: string) {
  return { kind: 'storage' as const, description: jobName, module: import.meta.url, options: { jobName } }
}

export async function openStorage({ jobName, socketFactory }: { jobName: string; socketFactory?: any }) {
  const kafka = { brokers: getKafkaBrokers().split(','), socketFactory }
  return getChildStorage(await openDescriptor(kafkaStorage({ kafka })), jobName)
}
