import type { Logger } from './logger.ts'
import type { PluginDescriptor } from './plugin.ts'

/**
 * Describes a state backend as plain data. Its `module` must export `openStore(options, context): Promise<StateStore |
 * undefined>`, which is called once per subtask. The heap backend returns undefined.
 *
 * @example
 * export function myBackend(url: string): BackendDescriptor {
 *   return { kind: 'backend', description: 'my-backend', module: import.meta.url, options: { url } }
 * }
 */
export interface BackendDescriptor<Options = unknown> extends PluginDescriptor<Options> {
  readonly kind: 'backend'
  /** Set if other processes can read the store while the job runs. */
  readonly isShared?: boolean
  /** Overrides the default size of the state cache, for a store that itself uses much of the process's memory. */
  readonly cacheMegabytes?: number
}

/** The second argument of a backend's `openStore`. */
export interface StoreContext {
  /** Separates the state of one job from that of others. May be any string. */
  readonly namespace: string
  /**
   * The key groups that the subtask owns, in ascending order. It accesses no others. The trial before a takeover writes
   * and drops one group from 128 to 65,534, to which no key belongs.
   */
  readonly groups: readonly number[]
  /** The job's logger. */
  readonly log: Logger
  /** Aborts when the subtask stops. The store must then stop retrying. */
  readonly signal: AbortSignal
}

/** Rows in the binary format of `RowWriter` and `RowReader`. A row is a non-empty field with an optional value. */
export type Rows = Buffer

/** Rows of one key group. */
export interface GroupRows {
  /** The key group's number. */
  readonly group: number
  readonly rows: Rows
}

/** Rows of one key group, with the version of the key group when they were read. */
export interface StampedRows {
  /** The version of the key group. Undefined if the key group is not in the store. */
  readonly stamp: string | undefined
  readonly rows: Rows
}

/** A compare-and-set write to one key group. */
export interface GroupWrite extends GroupRows {
  /** The write applies only if the key group has this version. Undefined means that it must not be in the store. */
  readonly expectedStamp: string | undefined
  /** The version of the key group after the write. */
  readonly stamp: string
  /** If true, the existing rows of the key group are deleted first. */
  readonly replace: boolean
}

/**
 * A copy of committed keyed state. For each key group it has rows and a `stamp`: an opaque version string that
 * identifies the checkpoint that the rows are from. A key group may be lost or revert to an older version at any time,
 * provided that its version and rows change together. Methods must retry transient errors themselves.
 */
export interface StateStore {
  /**
   * Returns, for each request, the same fields in the same order with their values, and the version as of that read.
   */
  read(requests: readonly GroupRows[]): Promise<StampedRows[]>
  /**
   * Applies each write atomically if its key group has `expectedStamp`. A row without a value is a deletion. A call has
   * at most one write per key group, and a write at most one row per field. Returns the resulting version of each key
   * group.
   */
  write(writes: readonly GroupWrite[]): Promise<(string | undefined)[]>
  /**
   * Yields all rows of `group`, in at least one page. A row may be yielded more than once, and one that is added or
   * deleted during the scan may be missing. With `fieldsOnly`, the store should omit the values, which may be large.
   */
  scan(group: number, options?: { readonly fieldsOnly?: boolean }): AsyncIterable<StampedRows>
  /** Deletes the rows and versions of `groups`. */
  drop(groups: readonly number[]): Promise<void>
  /** Releases the store's resources. It need not delete any data. */
  close(): Promise<void>
}
