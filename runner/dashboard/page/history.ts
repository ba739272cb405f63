import type { Overview } from './api.ts'

const MAX_POINTS = 90

/** The points of the trend lines. An unknown figure is a gap. */
export class History {
  readonly rates: (number | undefined)[] = []
  readonly lags: (number | undefined)[] = []

  add({ rate, lag, isLagPartial }: Overview): void {
    pushBounded(this.rates, rate)
    pushBounded(this.lags, isLagPartial ? undefined : lag)
  }
}

function pushBounded<Item>(items: Item[], item: Item): void {
  if (items.push(item) > MAX_POINTS) items.shift()
}
