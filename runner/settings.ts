import type { KafkaSettings } from '../connectors/kafka/index.ts'
import type { ConnectorSettings } from '../core/spi/settings.ts'

export interface KafkaOptions {
  /** `HOST:PORT` of one or more Kafka brokers, as a list or separated by commas. */
  brokers?: string | string[]
  /** TLS, SASL and other connection options. They must be plain data if the job runs on several threads. */
  kafka?: KafkaSettings
}

export function getConnectorSettings({ brokers, kafka }: KafkaOptions): ConnectorSettings {
  return { kafka: { ...kafka, ...(brokers !== undefined && { brokers: splitList(brokers) }) } }
}

export function splitList(list: string | string[]): string[] {
  return typeof list === 'string' ? list.split(/[\s,]+/).filter(Boolean) : list
}
