// The version of a key group is `lineage/owner/checkpoint`, for the last checkpoint that changed it. While a change
// takes several writes it is `lineage/owner/checkpoint+writeId`: that checkpoint plus some later changes. During a
// rebuild the checkpoint is omitted. `StateStore` calls this string the `stamp`.

export interface GroupVersion {
  readonly lineage: string
  readonly owner: number
  /** The key group contains all changes up to this checkpoint. */
  readonly checkpointId: number | undefined
}

const VERSION_PATTERN = /^([^/]+)\/(\d+)\/(\d+)?(\+.+)?$/

/** Returns the prefix that, followed by a checkpoint id, forms a version. */
export function createVersionPrefix(lineage: string, owner: number): string {
  return `${lineage}/${owner}/`
}

export function formatPartialVersion(prefix: string, checkpointId: number | undefined, writeId: string): string {
  return `${prefix}${checkpointId ?? ''}+${writeId}`
}

/** Parses a version or a version prefix. Returns undefined if `text` is neither. */
export function parseGroupVersion(text: string | undefined): GroupVersion | undefined {
  const match = VERSION_PATTERN.exec(text ?? '')
  if (!match) return undefined
  const [, lineage, owner, checkpointId] = match
  return { lineage: lineage!, owner: Number(owner), checkpointId: checkpointId ? Number(checkpointId) : undefined }
}
