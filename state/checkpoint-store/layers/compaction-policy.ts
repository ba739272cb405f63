import type { Layer } from '../manifest.ts'
import { sumLayerSizes } from './write.ts'

/** The minimum number of layers in a tiered compaction. */
const MIN_TIER_LAYERS = 8
/** A layer is included once the newer layers total this multiple of its size, which bounds write amplification. */
const TIER_RATIO = 3
/** The minimum size that a layer counts as, since each file has a fixed cost. */
const MIN_LAYER_BYTES = 4096
/** A full compaction starts once the upper layers have this multiple of the base layer's bytes or values. */
const UPPER_TO_BASE_RATIO = 3
const IDLE_UPPER_TO_BASE_RATIO = 0.5
/** A full compaction also starts once there is one tombstone per this many values. */
const VALUES_PER_TOMBSTONE = 4
/** A smaller total gets only tiered compactions, unless the job is idle and there are tombstones. */
const MIN_FULL_COMPACTION_BYTES = 256 * 1024
/**
 * An idle job may rewrite this many bytes per checkpoint since the last full compaction, to remove a few tombstones.
 */
const IDLE_BYTES_PER_CHECKPOINT = 16 * 1024

/** Returns how many of the newest `layers` to compact into one, or 0. This bounds the number of layers. */
export function planTieredCompaction(layers: readonly Layer[]): number {
  let newerBytes = 0
  let count = 0
  for (const [index, layer] of layers.toReversed().entries()) {
    const layerBytes = Math.max(layer.bytes, MIN_LAYER_BYTES)
    if (layerBytes * TIER_RATIO <= newerBytes) count = index + 1
    newerBytes += layerBytes
  }
  return count >= MIN_TIER_LAYERS ? count : 0
}

/** Whether `layers` may contain enough obsolete rows to justify compacting them into a new base layer. */
export function needsFullCompaction(layers: readonly Layer[], checkpointId: number): boolean {
  const base = layers[0]
  if (!base) return false
  const { bytes, values, tombstones } = sumLayerSizes(layers)
  const isIdle = layers.at(-1)!.upTo < checkpointId
  if (bytes < MIN_FULL_COMPACTION_BYTES && !(isIdle && tombstones > 0)) return false
  if (tombstones * VALUES_PER_TOMBSTONE >= values) return true
  if (
    Math.max(bytes / base.bytes, values / base.values) - 1 >=
    (isIdle ? IDLE_UPPER_TO_BASE_RATIO : UPPER_TO_BASE_RATIO)
  )
    return true
  // Even a few tombstones may shadow large values.
  return isIdle && tombstones > 0 && (checkpointId - base.upTo) * IDLE_BYTES_PER_CHECKPOINT >= bytes
}
