import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { copyOutput } from './copy-output.ts'
import { createRollbackError, OutputLimit } from './output-limit.ts'

/** An iterator cannot be paused while its elements are buffered, and so delays checkpoints. */
const MAX_BUFFERING_MS = 5000

/**
 * Reads a lazy `iterable` ahead, so that it throws before any of its elements is emitted. The elements beyond the limits
 * stay lazy, and an error among those has the code `LIMIT_EXCEEDED`.
 */
export function bufferIterable(iterable: Iterable<unknown>): Iterable<unknown> {
  const iterator = iterable[Symbol.iterator]()
  const deadline = performance.now() + MAX_BUFFERING_MS
  const limit = new OutputLimit()
  const elements: unknown[] = []
  for (let next = iterator.next(); !next.done; next = iterator.next()) {
    const isAdmitted = limit.admitOutput(next.value, elements.length)
    elements.push(copyOutput(next.value))
    if (!isAdmitted) return concatenate(elements, iterator, createRollbackError)
    if (performance.now() > deadline) return concatenate(elements, iterator, createDurationError)
  }
  return elements
}

function* concatenate(
  elements: unknown[],
  iterator: Iterator<unknown>,
  createError: (cause: unknown) => Error,
): Generator<unknown> {
  yield* elements.splice(0)
  try {
    yield* { [Symbol.iterator]: () => iterator }
  } catch (error) {
    throw createError(error)
  }
}

function createDurationError(cause: unknown): MillraceError {
  return new MillraceError(
    'LIMIT_EXCEEDED',
    `${getErrorMessage(cause)}. The record cannot be dead-lettered, since the output of an iterator is passed on after ${MAX_BUFFERING_MS} ms`,
    { cause },
  )
}
