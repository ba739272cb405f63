import { hasCode, MillraceError, type ErrorCode } from '../../../core/util/errors.ts'
import { errorCodes } from './kafkajs.ts'

/** The codes of Kafka's protocol that Millrace acts on. */
export const KafkaErrorCode = {
  UNKNOWN_SERVER_ERROR: -1,
  OFFSET_OUT_OF_RANGE: 1,
  CORRUPT_MESSAGE: 2,
  UNKNOWN_TOPIC_OR_PARTITION: 3,
  LEADER_NOT_AVAILABLE: 5,
  BROKER_NOT_AVAILABLE: 8,
  MESSAGE_TOO_LARGE: 10,
  COORDINATOR_NOT_AVAILABLE: 15,
  INVALID_TOPIC: 17,
  RECORD_LIST_TOO_LARGE: 18,
  ILLEGAL_GENERATION: 22,
  UNKNOWN_MEMBER_ID: 25,
  INVALID_SESSION_TIMEOUT: 26,
  REBALANCE_IN_PROGRESS: 27,
  TOPIC_AUTHORIZATION_FAILED: 29,
  GROUP_AUTHORIZATION_FAILED: 30,
  CLUSTER_AUTHORIZATION_FAILED: 31,
  INVALID_TIMESTAMP: 32,
  TOPIC_ALREADY_EXISTS: 36,
  INVALID_CONFIG: 40,
  NOT_CONTROLLER: 41,
  POLICY_VIOLATION: 44,
  OUT_OF_ORDER_SEQUENCE_NUMBER: 45,
  DUPLICATE_SEQUENCE_NUMBER: 46,
  INVALID_PRODUCER_EPOCH: 47,
  INVALID_TXN_STATE: 48,
  INVALID_PRODUCER_ID_MAPPING: 49,
  INVALID_TRANSACTION_TIMEOUT: 50,
  CONCURRENT_TRANSACTIONS: 51,
  TRANSACTIONAL_ID_AUTHORIZATION_FAILED: 53,
  OPERATION_NOT_ATTEMPTED: 55,
  UNKNOWN_PRODUCER_ID: 59,
  MEMBER_ID_REQUIRED: 79,
  INVALID_RECORD: 87,
  THROTTLING_QUOTA_EXCEEDED: 89,
  PRODUCER_FENCED: 90,
  UNKNOWN_TOPIC_ID: 100,
  INCONSISTENT_TOPIC_ID: 103,
  TRANSACTIONAL_ID_NOT_FOUND: 105,
  FETCH_SESSION_TOPIC_ID_ERROR: 106,
  TRANSACTION_ABORTABLE: 120,
} as const

/**
 * Maps Kafka's codes to Millrace's where kafkajs's `retriable` flag is not enough. `UNREACHABLE` is the retriable code.
 */
const KAFKA_CODES_BY_ERROR_CODE: Partial<Record<ErrorCode, number[]>> = {
  UNREACHABLE: [
    KafkaErrorCode.UNKNOWN_SERVER_ERROR,
    KafkaErrorCode.BROKER_NOT_AVAILABLE,
    KafkaErrorCode.OPERATION_NOT_ATTEMPTED,
    KafkaErrorCode.THROTTLING_QUOTA_EXCEEDED,
    KafkaErrorCode.UNKNOWN_TOPIC_ID,
    KafkaErrorCode.INCONSISTENT_TOPIC_ID,
    KafkaErrorCode.FETCH_SESSION_TOPIC_ID_ERROR,
  ],
  ACCESS_DENIED: [
    KafkaErrorCode.TOPIC_AUTHORIZATION_FAILED,
    KafkaErrorCode.GROUP_AUTHORIZATION_FAILED,
    KafkaErrorCode.CLUSTER_AUTHORIZATION_FAILED,
    KafkaErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
  ],
  TRANSACTION_ABORTED: [
    KafkaErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER,
    KafkaErrorCode.INVALID_PRODUCER_EPOCH,
    KafkaErrorCode.INVALID_TXN_STATE,
    KafkaErrorCode.INVALID_PRODUCER_ID_MAPPING,
    KafkaErrorCode.UNKNOWN_PRODUCER_ID,
    KafkaErrorCode.PRODUCER_FENCED,
    KafkaErrorCode.TRANSACTION_ABORTABLE,
  ],
  OUTPUT_REFUSED: [
    KafkaErrorCode.MESSAGE_TOO_LARGE,
    KafkaErrorCode.RECORD_LIST_TOO_LARGE,
    KafkaErrorCode.INVALID_TIMESTAMP,
    KafkaErrorCode.INVALID_RECORD,
  ],
  CORRUPT_INPUT: [KafkaErrorCode.CORRUPT_MESSAGE],
  INVALID_OPTION: [KafkaErrorCode.INVALID_TOPIC, KafkaErrorCode.INVALID_TRANSACTION_TIMEOUT],
}

/** An error code in a broker's response. */
export class BrokerError extends MillraceError {
  /** `action` completes "Kafka refused to …". `detail` is the broker's own message. */
  constructor(
    readonly kafkaCode: number,
    action: string,
    detail = '',
  ) {
    const kafkajsError = errorCodes.find(({ code }) => code === kafkaCode)
    const name =
      Object.entries(KafkaErrorCode).find(([, code]) => code === kafkaCode)?.[0] ??
      kafkajsError?.type ??
      `code ${kafkaCode}`
    const mappedCode = Object.entries(KAFKA_CODES_BY_ERROR_CODE).find(([, codes]) => codes.includes(kafkaCode))?.[0] as
      | ErrorCode
      | undefined
    const errorCode = mappedCode ?? (kafkajsError?.retriable ? 'UNREACHABLE' : 'REQUEST_REFUSED')
    const explanation =
      errorCode === 'ACCESS_DENIED'
        ? 'Grant this user the ACLs that docs/kafka.md lists'
        : detail || kafkajsError?.message
    super(errorCode, `Kafka refused to ${action} (${name})${explanation ? `. ${explanation}` : ''}`)
  }
}

export function checkErrorCode(kafkaCode: number, action: string, detail?: string): void {
  if (kafkaCode !== 0) throw new BrokerError(kafkaCode, action, detail)
}

export function isRetriable(error: unknown): error is MillraceError {
  return hasCode(error, 'UNREACHABLE')
}

export function hasKafkaCode(error: unknown, ...codes: number[]): boolean {
  return error instanceof BrokerError && codes.includes(error.kafkaCode)
}
