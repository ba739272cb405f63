import { interpolate, sum } from './statistics.ts'

/** All output for this many of a partition's records was committed at that time. */
export interface Progress {
  at: number
  records: number
}

/** Seconds used since the process started. `compiler` is the part of `cpu` that a JVM's compilers took. */
export interface Usage {
  at: number
  cpu: number
  compiler: number
}

export interface Span {
  from: number
  to: number
}

export interface Rates {
  recordsPerSecond: number
  recordsPerCpuSecond: number
}

/** Subtasks commit one checkpoint a few milliseconds apart. Commits within this window count as one. */
const COMMIT_MERGE_WINDOW_MS = 300
/** Excluded from the end of a run: the last commit may include idle time, or be truncated by the end of the trial. */
const TAIL_MS = 500
/** If the input ends early, at least this fraction of the run still counts as warm-up. */
const MIN_WARM_UP_SHARE = 0.4
const MIN_SPAN_MS = 1000

export function mergeCommits<Point extends { at: number }>(curve: Point[]): Point[] {
  const merged: Point[] = []
  let groupStart = -Infinity
  for (const point of curve) {
    if (point.at - groupStart < COMMIT_MERGE_WINDOW_MS) merged.pop()
    else groupStart = point.at
    merged.push(point)
  }
  return merged
}

/** Returns the last `durationMs` before the tail, or undefined if the run had too few commits for a steady state. */
export function findSteadySpan(progress: { at: number }[][], durationMs: number): Span | undefined {
  const times = progress.flat().map((point) => point.at)
  const [first, last] = [Math.min(...times), Math.max(...times)]
  const to = Math.max(...times.filter((at) => at <= last - TAIL_MS))
  const from = Math.max(to - durationMs, first + (to - first) * MIN_WARM_UP_SHARE)
  return to - from >= MIN_SPAN_MS ? { from, to } : undefined
}

export function computeRates(span: Span, progress: Progress[][], usage: Usage[]): Rates {
  const start = { at: usage[0]!.at, records: 0 }
  const records = sum(progress.map((curve) => computeIncrease([start, ...curve], 'records', span)))
  return {
    recordsPerSecond: (records * 1000) / (span.to - span.from),
    recordsPerCpuSecond: records / computeCpuSeconds(span, usage),
  }
}

/** Excludes the CPU time of a JVM's JIT compilers, which is negligible in a job that runs for hours. */
export function computeCpuSeconds(span: Span, usage: Usage[]): number {
  return computeIncrease(usage, 'cpu', span) - computeIncrease(usage, 'compiler', span)
}

export function computeCompilerShare(span: Span, usage: Usage[]): number {
  return computeIncrease(usage, 'compiler', span) / computeIncrease(usage, 'cpu', span)
}

function computeIncrease<Field extends string>(
  curve: Record<Field | 'at', number>[],
  field: Field,
  { from, to }: Span,
): number {
  return interpolate(curve, field, to) - interpolate(curve, field, from)
}
