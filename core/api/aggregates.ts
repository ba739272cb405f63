import { inspect } from 'node:util'
import { checkFunction } from '../graph/checks.ts'
import type { AggregateFunction } from '../spi/state.ts'
import { MillraceError } from '../util/errors.ts'

/** An aggregate for any kind of window, and for aggregating state. */
export type MergeableAggregate<T, Accumulator> = Required<AggregateFunction<T, Accumulator, number>>

/** An aggregate that also serves a grouped table, since it can remove a value again. */
export interface RetractableAggregate<T, Accumulator> extends MergeableAggregate<T, Accumulator> {
  /** Returns the accumulator with `value` removed. */
  retract(this: void, value: T, accumulator: Accumulator): Accumulator
}

/**
 * A sum, and the rounding error of its additions once there is one. With that error a retraction undoes its addition, even
 * of a value that is many orders of magnitude above the rest.
 */
export type SumAccumulator = number | [sum: number, error: number]

/**
 * Counts the records.
 *
 * @example
 * ```ts
 * keyed.window(tumbling('1m')).aggregate('clicks', count())
 * ```
 */
export function count<T>(): RetractableAggregate<T, number> {
  return {
    createAccumulator: () => 0,
    add: (_, total) => total + 1,
    retract: (_, total) => total - 1,
    merge: (a, b) => a + b,
    getResult: (total) => total,
  }
}

/**
 * Adds up the numbers that `selectNumber` returns.
 *
 * @example
 * ```ts
 * byCustomer.window(calendar('month')).aggregate('spent', sum((order) => order.cents))
 * ```
 */
export function sum<T>(selectNumber: (value: T) => number): RetractableAggregate<T, SumAccumulator> {
  const getNumber = createCheckedSelector(selectNumber, 'sum')
  return {
    createAccumulator: () => 0,
    add: (value, total) => addNumber(total, getNumber(value)),
    retract: (value, total) => addNumber(total, -getNumber(value)),
    merge: addTotals,
    getResult: roundTotal,
  }
}

/** Computes the arithmetic mean of the numbers that `selectNumber` returns. */
export function mean<T>(
  selectNumber: (value: T) => number,
): RetractableAggregate<T, { sum: SumAccumulator; count: number }> {
  const getNumber = createCheckedSelector(selectNumber, 'mean')
  return {
    createAccumulator: () => ({ sum: 0, count: 0 }),
    add: (value, totals) => addToTotals(totals, getNumber(value), 1),
    retract: (value, totals) => addToTotals(totals, -getNumber(value), -1),
    merge: (a, b) => addToTotals(a, b.sum, b.count),
    getResult: (totals) => roundTotal(totals.sum) / totals.count,
  }
}

/** Finds the lowest of the numbers that `selectNumber` returns. */
export function minimum<T>(selectNumber: (value: T) => number): MergeableAggregate<T, number> {
  return createExtremum(createCheckedSelector(selectNumber, 'minimum'), Math.min)
}

/** Finds the highest of the numbers that `selectNumber` returns. */
export function maximum<T>(selectNumber: (value: T) => number): MergeableAggregate<T, number> {
  return createExtremum(createCheckedSelector(selectNumber, 'maximum'), Math.max)
}

/** Neumaier's compensated summation. It may mutate `total`. */
function addNumber(total: SumAccumulator, addend: number): SumAccumulator {
  const previous = typeof total === 'number' ? total : total[0]
  const sum = previous + addend
  if (!Number.isFinite(sum)) return sum
  const error = Math.abs(previous) >= Math.abs(addend) ? previous - sum + addend : addend - sum + previous
  if (typeof total === 'number') return error === 0 ? sum : [sum, error]
  total[0] = sum
  total[1] += error
  return total
}

function addTotals(a: SumAccumulator, b: SumAccumulator): SumAccumulator {
  return typeof b === 'number' ? addNumber(a, b) : addNumber(addNumber(a, b[0]), b[1])
}

function roundTotal(total: SumAccumulator): number {
  return typeof total === 'number' ? total : total[0] + total[1]
}

/** With no arguments, `choose` returns its identity element, as `Math.min` and `Math.max` do. */
function createExtremum<T>(
  getNumber: (value: T) => number,
  choose: (...numbers: number[]) => number,
): MergeableAggregate<T, number> {
  return {
    createAccumulator: () => choose(),
    add: (value, extremum) => choose(extremum, getNumber(value)),
    merge: (a, b) => choose(a, b),
    getResult: (extremum) => extremum,
  }
}

function addToTotals<Totals extends { sum: SumAccumulator; count: number }>(
  totals: Totals,
  sum: SumAccumulator,
  count: number,
): Totals {
  totals.sum = addTotals(totals.sum, sum)
  totals.count += count
  return totals
}

/** One value that is not a finite number would otherwise make every later result wrong. */
function createCheckedSelector<T>(selectNumber: (value: T) => number, aggregateName: string): (value: T) => number {
  checkFunction(selectNumber, `${aggregateName}'s argument`)
  return (value) => {
    const selected = selectNumber(value)
    if (Number.isFinite(selected)) return selected
    throw new MillraceError(
      'BAD_RECORD',
      `the function given to ${aggregateName} returned ${inspect(selected, { depth: 0, maxStringLength: 50 })}, not a ` +
        'finite number. Convert the value, or filter out such records',
    )
  }
}
