import { createHash } from 'node:crypto'

const INTERNAL_TOPIC = /^millrace-.+-(commits|late|dead-letters|checkpoint-(index|data)|repartition-[\da-f]{8})$/

/**
 * Returns the prefix of a job's internal topics and transactional ids. A job name with characters that are unsafe in a
 * topic name gets a hash suffix, to keep it unique. '.' and '_' are both unsafe, since they collide in Kafka's metric
 * names.
 */
export function getJobPrefix(jobName: string): string {
  const sanitized = jobName.replace(/[^A-Za-z\d-]/g, '-').slice(0, 100)
  if (sanitized === jobName) return `millrace-${jobName}`
  return `millrace-${sanitized}.${createHash('sha256').update(jobName).digest('hex').slice(0, 16)}`
}

export function getMarkerTopic(jobName: string): string {
  return `${getJobPrefix(jobName)}-commits`
}

export function getLateTopic(jobName: string): string {
  return `${getJobPrefix(jobName)}-late`
}

/** The default of `millrace alerts`. */
export function getDeadLetterTopic(jobName: string): string {
  return `${getJobPrefix(jobName)}-dead-letters`
}

export function getCheckpointTopic(jobName: string, role: 'index' | 'data'): string {
  return `${getJobPrefix(jobName)}-checkpoint-${role}`
}

export function isCheckpointIndexTopic(topic: string): boolean {
  return /^millrace-.+-checkpoint-index$/.test(topic)
}

/** `suffix` is eight hexadecimal digits. `operatorIndex` distinguishes operators whose ids are equal once sanitized. */
export function getRepartitionTopic(
  jobName: string,
  operatorId: string,
  operatorIndex: number,
  suffix: string,
): string {
  return `${getJobPrefix(jobName)}-${operatorId.replace(/[^A-Za-z\d-]/g, '-').slice(0, 80)}-${operatorIndex}-repartition-${suffix}`
}

export function isInternalTopic(topic: string): boolean {
  return INTERNAL_TOPIC.test(topic)
}

/** Also the key of its markers. */
export function getTransactionalId(jobName: string, taskId: string | undefined): string {
  return taskId === undefined ? getJobPrefix(jobName) : `${getJobPrefix(jobName)}/${taskId}`
}
