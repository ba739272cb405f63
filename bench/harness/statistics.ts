/** Uses the nearest-rank method. `rank` is from 0 to 100. */
export function computePercentile(values: number[], rank: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil((rank / 100) * values.length) - 1]!
}

export function computeMedian(values: number[]): number {
  return computePercentile(values, 50)
}

export function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0)
}

/** Returns `field` at time `at`: linear between the points of `curve`, and constant outside them. */
export function interpolate<Field extends string>(
  curve: Record<Field | 'at', number>[],
  field: Field,
  at: number,
): number {
  const next = curve.findIndex((point) => point.at >= at)
  if (next <= 0) return curve.at(next)![field]
  const [from, to] = [curve[next - 1]!, curve[next]!]
  return from[field] + ((to[field] - from[field]) * (at - from.at)) / (to.at - from.at)
}
