import { checkFunction, checkName } from '../graph/checks.ts'
import type { IntervalJoinDescription } from '../graph/node.ts'
import { toSignedMillis, type Duration } from '../util/duration.ts'
import { MillraceError } from '../util/errors.ts'
import { checkOneOf, checkOptionNames } from '../util/options.ts'
import { MAX_SPAN_MS } from './event-time.ts'
import { resolveLatePolicy, type LateData } from './late-data.ts'

/** Which records with no match an interval join emits: none, those of the left stream, or those of both streams. */
export type IntervalJoinType = 'inner' | 'left' | 'outer'

/** The function of an interval join of `Type`. The missing side of a record with no match is `undefined`. */
export type IntervalJoinFunction<Left, Right, Out, Type extends IntervalJoinType> = (
  left: 'outer' extends Type ? Left | undefined : Left,
  right: [Type] extends ['inner'] ? Right : Right | undefined,
) => Out

/** The options of `intervalJoin`. A pair is joined if `left + lowerBound <= right <= left + upperBound` in event time. */
export interface IntervalJoinOptions<Late, Type extends IntervalJoinType = 'inner'> {
  /** The minimum of the right timestamp minus the left one, inclusive. It may be negative, as in `'-5s'`. */
  lowerBound: Duration
  /** The maximum of the right timestamp minus the left one, inclusive. It may be negative. */
  upperBound: Duration
  /** With `'left'` or `'outer'`, a record with no match is emitted when its interval has ended. Default `'inner'`. */
  type?: Type
  /** Receives the records of either input that are behind the watermark. Default: the topic `millrace-JOB-late`. */
  lateData?: LateData<Late>
}

export function describeIntervalJoin(
  id: string,
  options: IntervalJoinOptions<unknown, IntervalJoinType>,
  fn: IntervalJoinDescription['fn'],
): IntervalJoinDescription {
  checkName(id, "intervalJoin's first argument")
  const owner = `Interval join '${id}'`
  checkOptionNames(options ?? {}, ['lowerBound', 'upperBound', 'type', 'lateData'], owner)
  const lowerBoundMs = toSignedMillis(options?.lowerBound, `${owner}: lowerBound`)
  const upperBoundMs = toSignedMillis(options.upperBound, `${owner}: upperBound`)
  if (lowerBoundMs < -MAX_SPAN_MS || lowerBoundMs > upperBoundMs || upperBoundMs > MAX_SPAN_MS) {
    throw new MillraceError(
      'INVALID_OPTION',
      `${owner} needs finite bounds with lowerBound at most upperBound, not ${lowerBoundMs} and ${upperBoundMs} ms`,
    )
  }
  const type = checkOneOf(options.type ?? 'inner', ['inner', 'left', 'outer'], `${owner}: type`)
  const latePolicy = resolveLatePolicy(options.lateData, owner)
  checkFunction(fn, `The join function of '${id}'`)
  return { kind: 'intervalJoin', id, fn, type, lowerBoundMs, upperBoundMs, latePolicy }
}
