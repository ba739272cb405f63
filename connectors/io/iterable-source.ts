import { operatorListState } from '../../core/api/state-descriptors.ts'
import { MillraceError, getErrorMessage } from '../../core/util/errors.ts'
import type { PollResult, Source, SourceContext, SourcePartition, SourceReader } from '../../core/spi/source.ts'
import { toTimerMillis, type Duration } from '../../core/util/duration.ts'
import { checkOptionNames } from '../../core/util/options.ts'
import { describeType } from '../../core/formats/unwritable.ts'
import { BacklogTimer } from './backlog-timer.ts'
import { openOnFirstSubtask } from './first-subtask.ts'
import { ReadAheadIterator, type PollableIterator } from './read-ahead.ts'

/** The input of {@link iterableSource}: a synchronous or asynchronous iterable. */
export type Records<T> = Iterable<T> | AsyncIterable<T>

/** The options of {@link iterableSource}. */
export interface IterableSourceOptions {
  /**
   * For an async iterable that is a table's source. The table has loaded when the iterable ends, or when it has yielded
   * records and then none for this long. Default 5 s; with `Infinity` only its end counts.
   */
  backlogTimeout?: Duration
}

const state = { emitted: operatorListState<number>() }

/** Iterators that have been started, and so cannot yield their first records again. */
const startedIterators = new WeakSet<object>()

/**
 * A source that emits the values of an iterable, on one subtask. A restored job skips the number of records already
 * emitted, so `records` must yield the same sequence each time. Pass a generator function, not a generator object.
 *
 * @example
 * env.fromSource('numbers', iterableSource([1, 2, 3])).print()
 */
export function iterableSource<T>(
  records: Records<T> | (() => Records<T>),
  options: IterableSourceOptions = {},
): Source<T> {
  checkOptionNames(options, ['backlogTimeout'], 'iterableSource')
  const { backlogTimeout = '5s' } = options
  const backlogTimeoutMs =
    backlogTimeout === Infinity ? Infinity : toTimerMillis(backlogTimeout, "iterableSource's backlogTimeout")
  if (typeof records !== 'function') checkIterable(records)
  const source: Source<T, typeof state> = {
    description: 'Iterable',
    state,
    rerunnable: true,
    // Validation must not consume the iterable.
    validate() {},
    open: openOnFirstSubtask(
      (context) => new IterableReader(typeof records === 'function' ? records() : records, context, backlogTimeoutMs),
    ),
  }
  return source
}

function checkIterable(records: unknown): void {
  if (typeof records === 'object' && records && (Symbol.iterator in records || Symbol.asyncIterator in records)) return
  const expected = 'iterableSource takes an array, an iterable, an async iterable or a function that returns one'
  throw new MillraceError('INVALID_OPTION', `${expected}, not ${describeType(records)}`)
}

function markStarted<AnyIterator extends object>(iterator: AnyIterator): AnyIterator {
  if (startedIterators.has(iterator)) {
    const fix = 'Give iterableSource a function that creates a new iterator'
    throw new MillraceError('INPUT_LOST', `The iterator was already read from, and cannot start again. ${fix}`)
  }
  startedIterators.add(iterator)
  return iterator
}

class IterableReader<T> implements SourceReader {
  private readonly iterator: PollableIterator<T>
  private readonly partition: SourcePartition<T>
  private readonly restoredPosition: number
  /** Set for an async iterable that is a table's source. */
  private readonly backlogTimer: BacklogTimer | undefined
  private position = 0
  private isFinished = false

  constructor(
    records: Records<T>,
    private readonly context: SourceContext<T, typeof state>,
    backlogTimeoutMs: number,
  ) {
    checkIterable(records)
    this.restoredPosition = context.state.emitted.get()[0] ?? 0
    this.partition = context.addPartition('iterable', 'record')
    this.iterator =
      Symbol.asyncIterator in records
        ? new ReadAheadIterator(markStarted(records[Symbol.asyncIterator]()), () => context.wake())
        : markStarted(records[Symbol.iterator]())
    const needsTimer = context.isTableSource && this.iterator instanceof ReadAheadIterator
    this.backlogTimer = needsTimer ? new BacklogTimer(backlogTimeoutMs, context) : undefined
  }

  poll(maxRecords: number): PollResult {
    const { partition } = this
    if (partition.paused) return 'waiting'
    for (let count = 0; count < maxRecords; count++) {
      const next = this.next()
      partition.caughtUp = next === undefined
      if (next === undefined) {
        this.backlogTimer?.recordWait(this.position)
        return 'waiting'
      }
      if (next.done) return this.finish()
      if (++this.position > this.restoredPosition) partition.emit(next.value, this.position)
    }
    return 'more'
  }

  /** An async iterable may be unbounded, so like a socket it never delays a broadcast bootstrap. */
  hasReadBacklog(): boolean {
    return this.isFinished || (this.backlogTimer?.hasExpired ?? this.iterator instanceof ReadAheadIterator)
  }

  snapshotState(): void {
    this.context.state.emitted.update([Math.max(this.position, this.restoredPosition)])
  }

  close(): void {
    this.backlogTimer?.close()
    if (!this.isFinished) this.iterator.return?.()
  }

  private next(): IteratorResult<T> | undefined {
    try {
      return this.iterator.next()
    } catch (error) {
      const message = `The iterable of '${this.context.operatorId}' threw at record ${this.position + 1}`
      throw new MillraceError('HANDLER_FAILED', `${message}: ${getErrorMessage(error)}`, { cause: error })
    }
  }

  private finish(): PollResult {
    if (this.position < this.restoredPosition) {
      throw new MillraceError(
        'INPUT_LOST',
        `Cannot resume '${this.context.operatorId}' after record ${this.restoredPosition}: its iterable ended after ` +
          `${this.position}. Provide the same records, or restart with an empty checkpoint directory`,
      )
    }
    this.isFinished = true
    this.partition.finish()
    return 'finished'
  }
}
