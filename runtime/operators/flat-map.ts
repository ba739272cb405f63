import { types } from 'node:util'
import { copyGraph } from '../../state/codec/index.ts'
import { bufferIterable } from '../failures/buffered-iterable.ts'
import { OutputQueue } from '../in-flight/output-queue.ts'
import { isPlainData } from '../in-flight/plain-data.ts'
import { copyMetadata, createMetadata } from '../in-flight/segment.ts'
import type { Emit, Operator, OperatorContext } from './operator.ts'
import { checkSynchronous } from './stateless.ts'

type FlatMapFunction = (value: unknown) => Iterable<unknown>

export function createFlatMapOperator(fn: (value: unknown) => unknown, context: OperatorContext): Operator {
  const queue = new FlatMapQueue(context, fn as FlatMapFunction)
  return { inputs: [(value) => queue.processRecord(value)], queue }
}

/** Pauses a lazy iterator while the chain is suspended. Its remaining elements follow the buffered records. */
class FlatMapQueue extends OutputQueue {
  private readonly emit: Emit
  private readonly hasDeadLetters: boolean
  private iterator: Iterator<unknown> | undefined
  private readonly iteratorMetadata = createMetadata()
  /** Undefined before the first call, and true until `fn` has returned a lazy iterable. */
  private returnsCollections: boolean | undefined

  constructor(
    { cursor, flow, emit, hasDeadLetters }: OperatorContext,
    private readonly fn: FlatMapFunction,
  ) {
    super(cursor, flow, 'iterator')
    this.hasDeadLetters = hasDeadLetters
    this.emit = this.addOutput(emit)
  }

  override get isEmpty(): boolean {
    return super.isEmpty && this.iterator === undefined
  }

  override get isStorable(): boolean {
    return super.isStorable && this.iterator === undefined
  }

  override get watermark(): number {
    return Math.min(super.watermark, this.iterator ? this.iteratorMetadata.outputWatermark : Infinity)
  }

  processRecord(value: unknown): void {
    if (this.iterator) this.cursor.preserveMetadata(() => this.emitFromIterator(() => true))
    // A paused iterator reads its input later, when the upstream operator may have modified it.
    const isCopied = !this.returnsCollections && isPlainData(value)
    let results = checkSynchronous(this.fn(isCopied ? copyGraph(value) : value))
    const isLazy = !isCollection(results)
    this.returnsCollections = !isLazy && this.returnsCollections !== false
    const isLazyIterable = isLazy && results?.[Symbol.iterator] !== undefined
    if (isLazyIterable && this.hasDeadLetters) results = bufferIterable(results)
    if (isLazyIterable && isCopied) {
      this.iterator = results[Symbol.iterator]()
      copyMetadata(this.cursor, this.iteratorMetadata)
      this.emitFromIterator(this.canForward)
    } else {
      for (const result of results) this.emit(result)
    }
  }

  override run(): void {
    super.run()
    this.emitFromIterator(this.canForward)
  }

  /** An iterator cannot be stored, so this buffers its remaining elements. */
  override prepareSnapshot(): boolean {
    const { records, flow, iteratorMetadata } = this
    if (this.iterator === undefined || !records.isStorable) return false
    copyMetadata(iteratorMetadata, this.cursor)
    while (this.iterator && !flow.isSuspended && records.isStorable) {
      const next = this.iterator.next()
      if (next.done) this.iterator = undefined
      else records.push(next.value, iteratorMetadata, undefined, !isPlainData(next.value))
      flow.countRecord()
    }
    return true
  }

  override close(): void {
    super.close()
    this.iterator?.return?.()
  }

  private readonly canForward = (): boolean => !this.flow.isSuspended && this.records.length === 0

  private emitFromIterator(shouldContinue: () => boolean): void {
    copyMetadata(this.iteratorMetadata, this.cursor)
    while (this.iterator && shouldContinue()) {
      const next = this.iterator.next()
      if (next.done) this.iterator = undefined
      else this.emit(next.value)
    }
  }
}

function isCollection(results: Iterable<unknown>): boolean {
  return Array.isArray(results) || typeof results === 'string' || types.isSet(results) || types.isMap(results)
}
