import type { OperatorSchema, OperatorStatePart } from '../snapshot.ts'

/** A sequence of checkpoints, each derived from the previous one. */
export interface Lineage {
  readonly id: string
  /** The savepoint that it started from. */
  readonly savepoint?: { readonly id: string; readonly location: string }
}

export interface LayerSize {
  /** Before compression. */
  readonly bytes: number
  readonly values: number
  readonly tombstones: number
}

/** The rows that changed over a range of checkpoints, one per field. */
export interface Layer extends LayerSize {
  /** The last checkpoint of the range. */
  readonly upTo: number
  /** Ordered by key group: each file has the groups after the previous file's `lastGroup`, up to its own. */
  readonly files: readonly { readonly name: string; readonly lastGroup: number }[]
}

/** The keyed rows of a checkpoint. The arrays of numbers are indexed by key group. */
export interface KeyedRows {
  /** Oldest first. A field's row in a later layer shadows those in earlier ones. */
  readonly layers: readonly Layer[]
  /** The last checkpoint that changed the group, and that checkpoint's owner. */
  readonly changedAt: readonly number[]
  readonly changedBy: readonly number[]
  /** The layers contain every change after this checkpoint. Earlier tombstones have been dropped. */
  readonly completeAfter: readonly number[]
}

export interface PartEntry extends Omit<OperatorStatePart, 'bytes' | 'isDelta'> {
  readonly size: number
  /** Absent if the bytes are in the manifest's own file. */
  readonly file?: string
  /** Files whose bytes follow those of `file`, in order. */
  readonly deltaFiles?: readonly string[]
  /** Whether the last bytes of a part that has a `file` are in the manifest's own file. */
  readonly hasInlineDelta?: boolean
}

export interface Manifest {
  readonly job: string
  readonly id: number
  /** The creation time, in milliseconds since the Unix epoch. */
  readonly time: number
  readonly lineage: Lineage
  /** False while the lineage has only claims: the job has not yet passed a barrier. */
  readonly hasState: boolean
  readonly parallelism: number
  readonly operators: readonly OperatorSchema[]
  readonly parts: readonly PartEntry[]
  readonly keyed: KeyedRows
  /** The manifests of the older checkpoints that are retained, newest first. */
  readonly retained: readonly string[]
  /** Present in a savepoint. */
  readonly savepointId?: string
  /** Absent in a copy of a checkpoint, and in format 1. */
  readonly heartbeat?: Heartbeat
}

/** Identifies the process that made a commit, so that another process can check whether it is still running. */
export interface Heartbeat {
  readonly host: string
  readonly pid: number
  /** Equal for processes that share process ids. */
  readonly pidNamespace: string
  /** The longest time between two commits of a healthy owner. */
  readonly intervalMs: number
  /** Set on the last commit before a clean stop. */
  readonly isFinal?: boolean
}

export interface Checkpoint {
  /** The name of the manifest file. */
  readonly name: string
  readonly manifest: Manifest
}

/** Returns the names of all files that are required to restore the checkpoint. */
export function listRequiredFiles({ name, manifest }: Checkpoint): string[] {
  const rows = manifest.keyed.layers.flatMap((layer) => layer.files.map((file) => file.name))
  return [name, ...rows, ...manifest.parts.flatMap(getPartFiles)]
}

export function getPartFiles({ file, deltaFiles = [] }: PartEntry): string[] {
  return file === undefined ? [] : [file, ...deltaFiles]
}
