import { setMaxListeners } from 'node:events'

interface Resource {
  close(): unknown
}

/** The resources that a command has opened. They are closed in reverse order, after which `signal` aborts. */
export class Resources implements AsyncDisposable {
  private readonly stack = new AsyncDisposableStack()
  private readonly abortController = new AbortController()
  /** Cancels the waits and retries of all the resources. */
  readonly signal: AbortSignal = this.abortController.signal

  constructor() {
    setMaxListeners(0, this.signal)
    this.stack.defer(() => this.abort())
  }

  /** Registers `resource` and returns it. One that finishes opening after disposal has begun is closed at once. */
  add<Opened extends Resource>(resource: Opened): Opened {
    if (!this.stack.disposed) return this.stack.adopt(resource, closeIgnoringErrors)
    void closeIgnoringErrors(resource)
    return resource
  }

  abort(reason?: unknown): void {
    this.abortController.abort(reason)
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stack.disposeAsync()
  }
}

/** Runs `action` with a new `Resources`, which is disposed when the result settles. */
export async function withResources<T>(action: (resources: Resources) => Promise<T>): Promise<T> {
  await using resources = new Resources()
  return await action(resources)
}

/** Closing commits nothing, so a failure to close must not suppress the error that caused the shutdown. */
async function closeIgnoringErrors(resource: Resource): Promise<void> {
  await Promise.allSettled([Promise.try(() => resource.close())])
}
