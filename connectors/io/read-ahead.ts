const MAX_BUFFERED_RECORDS = 1024

/** An iterator whose `next` returns undefined while no value is available. */
export interface PollableIterator<T> {
  next(): IteratorResult<T> | undefined
  return?(): unknown
}

/** Buffers up to `MAX_BUFFERED_RECORDS` values of an async iterator, so that they can be polled synchronously. */
export class ReadAheadIterator<T> implements PollableIterator<T> {
  private readonly results: IteratorResult<T>[] = []
  private failure: { error: unknown } | undefined
  private isFilling = false
  private isDone = false
  private wakeImmediate: NodeJS.Immediate | undefined

  constructor(
    private readonly iterator: AsyncIterator<T>,
    private readonly wake: () => void,
  ) {}

  next(): IteratorResult<T> | undefined {
    if (this.results.length > 0) return this.results.shift()
    if (this.failure) throw this.failure.error
    if (!this.isFilling) void this.fill()
    return undefined
  }

  /** Closes the iterator without awaiting it, since its `return` settles only after a pending `next`. */
  return(): void {
    this.isDone = true
    clearImmediate(this.wakeImmediate)
    this.iterator.return?.().catch(() => {})
  }

  private async fill(): Promise<void> {
    this.isFilling = true
    while (!this.isDone && this.results.length < MAX_BUFFERED_RECORDS) {
      try {
        const result = await this.iterator.next()
        this.results.push(result)
        if (result.done) this.isDone = true
      } catch (error) {
        this.failure = { error }
        this.isDone = true
      }
      this.scheduleWake()
    }
    this.isFilling = false
  }

  /** Defers `wake` with `setImmediate`, so that values that are available without I/O form one batch. */
  private scheduleWake(): void {
    this.wakeImmediate ??= setImmediate(() => {
      this.wakeImmediate = undefined
      this.wake()
    })
  }
}
