import type { Delivery } from '../../core/spi/destination.ts'
import type { Refusal } from './retry.ts'

/**
 * Delivers the records at `indexes` with one call of `send`. If their body is refused, it delivers each half in the same
 * way, so that only the faulty records are refused. The halves are the same after a restart.
 */
export async function deliverRequest(
  delivery: Delivery,
  indexes: readonly number[],
  send: (indexes: readonly number[]) => Promise<Refusal | undefined>,
): Promise<void> {
  const pending = indexes.filter((index) => delivery.isPending(index))
  if (pending.length === 0) return
  if (pending.length === indexes.length) {
    const refusal = await send(indexes)
    if (!refusal) return indexes.forEach((index) => delivery.acknowledge(index))
    if (indexes.length === 1 || !refusal.dependsOnBody)
      return indexes.forEach((index) => delivery.refuse(index, refusal.reason))
  }
  const middle = indexes.length >> 1
  await deliverRequest(delivery, indexes.slice(0, middle), send)
  await deliverRequest(delivery, indexes.slice(middle), send)
}

/** Splits `items` into consecutive chunks of `size`, of which the last may be shorter. */
export function splitIntoChunks<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  )
}
