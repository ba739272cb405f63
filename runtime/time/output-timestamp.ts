/**
 * Returns the timestamp for the output of a timer or a sweep at `time`. It is raised above `outputWatermark`, so that the
 * output is not late. `time` may be NaN.
 */
export function getOutputTimestamp(time: number, outputWatermark: number): number {
  if (time > outputWatermark || !(Math.abs(outputWatermark) < Number.MAX_VALUE)) return time
  return Math.floor(outputWatermark) + 1
}
