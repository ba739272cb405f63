import type { KeyedState } from '../../state/keyed/keyed-state.ts'
import type { OperatorStates } from '../../state/operator/operator-states.ts'
import type { CheckpointParticipant } from '../../core/spi/connector.ts'
import type { MillraceError } from '../../core/util/errors.ts'
import type { DeadLetterRouter } from '../failures/dead-letter-router.ts'
import { needsTransaction } from '../failures/failure-sites.ts'
import { RecordTransaction } from '../failures/record-transaction.ts'
import type { ChainProfiler } from '../metrics/chain-profiler.ts'
import { OperatorMetricRegistry } from '../metrics/metric-registry.ts'
import type { PlanNode } from '../plan/execution-plan.ts'
import type { Cursor } from '../operators/cursor.ts'
import type { Emit, Operator } from '../operators/operator.ts'
import { formatOrigin } from '../operators/origin.ts'
import type { OperatorQueue } from '../in-flight/operator-queue.ts'
import type { RecentOutput } from './recent-output.ts'

/**
 * One operator on one subtask: its state, its metrics, and the calls into its code, whose errors it wraps with its
 * name.
 */
export class OperatorInstance {
  /** The number of input records; for a source, the number of records read. */
  records = 0
  /** The operator, or a source's reader once it is open. */
  code: (CheckpointParticipant & Partial<Operator>) | undefined
  /** Set on a sink, before its input is taken, if the dashboard is on. */
  recentOutput: RecentOutput | undefined
  queue: OperatorQueue | undefined
  readonly metrics: OperatorMetricRegistry
  /** Set if a failed record's changes must be rolled back. */
  readonly transaction: RecordTransaction | undefined

  constructor(
    readonly node: PlanNode,
    readonly cursor: Cursor,
    readonly operatorStates: OperatorStates,
    readonly keyedState: KeyedState | undefined,
    private readonly deadLetters?: DeadLetterRouter,
  ) {
    this.transaction =
      deadLetters && needsTransaction(node)
        ? new RecordTransaction(cursor, node.name, deadLetters.rollbackMode)
        : undefined
    this.metrics = new OperatorMetricRegistry(node.name)
    deadLetters?.addRecordCounter(node.name, () => this.queue?.completedCount ?? this.records)
  }

  /** With a `profiler`, the calls are timed while it samples. The head of a chain needs none. */
  input(port: number, profiler?: ChainProfiler): Emit {
    const input = this.code!.inputs![port]!
    const untapped = this.transaction?.wrapInput(input) ?? input
    const handle = this.recentOutput?.tap(untapped) ?? untapped
    return (value) => {
      this.records++
      try {
        if (profiler?.isSampling) profiler.timeCall(this.node, handle, value)
        else handle(value)
      } catch (error) {
        this.failRecord(error, port)
      }
    }
  }

  /** Returns the origin of the records that this source reads from `partition`. */
  createOrigin(partition: string, unit: string): string {
    const { node, deadLetters } = this
    return formatOrigin(partition, unit, deadLetters?.isSharedPartition(node, partition) ? node.name : undefined)
  }

  /** See `ChainBindings.failRecord`. */
  failRecord(error: unknown, port = 0): void {
    const { deadLetters, node, cursor } = this
    if (!deadLetters) throw this.wrapError(error)
    const edges = node.inputs.filter((edge) => edge.port === port)
    deadLetters.addFailure({ name: node.name, edges, source: node.kind === 'source' ? node : undefined }, cursor, error)
  }

  async call(action: (code: NonNullable<OperatorInstance['code']>) => unknown): Promise<void> {
    try {
      if (this.code) await action(this.code)
    } catch (error) {
      throw this.wrapError(error)
    }
  }

  async close(): Promise<void> {
    await this.call(async (code) => {
      try {
        this.queue?.close()
      } finally {
        await code.close?.()
      }
    })
  }

  wrapError(error: unknown): MillraceError {
    return this.cursor.wrapOperatorError(this.node.name, error)
  }
}
