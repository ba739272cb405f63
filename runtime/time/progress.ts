/** The source, and the partition if it trails the rest of that source, whose watermark is the lowest. */
export interface WatermarkHolder {
  readonly source: string
  readonly partition: string | undefined
}

/** How far the loading of tables has come. `runtime/tables/table-loading.ts` explains the requests. */
export interface LoadProgress {
  /** That of the sender, if it is a table's source, or else 0. */
  readonly requestId: number
  /** By table: the requests that its source confirmed, for a backlog whose changes precede this report. */
  readonly confirmedIds: ReadonlyMap<string, ConfirmedIds>
}

/** `all` stands for a source that has ended. */
export type ConfirmedIds = ReadonlySet<number> | 'all'

/** The event-time progress of a source, a channel or an operator chain. Every batch carries one. */
export interface Progress {
  /** No record at or before this is expected. NaN for an input with no event time or no partitions, which is ignored. */
  readonly watermark: number
  readonly holder: WatermarkHolder | undefined
  /** By source id, the highest watermark that records have given any of its partitions. Idle partitions follow it. */
  readonly maxWatermarks: ReadonlyMap<string, number>
  /**
   * The alignment watermark: the lowest watermark of the partitions that have a backlog. Partitions far ahead of it
   * pause. The property name is stored in checkpoints and repartition records.
   */
  readonly backlog: number
  /** The highest timestamp of the inputs that have ended. */
  readonly endTimestamp?: number | undefined
  /** Set on the way from a table's source to its joins with streams. It is not merged with the other fields. */
  readonly loads?: LoadProgress | undefined
}

export const NOT_STARTED: Progress = {
  watermark: -Infinity,
  holder: undefined,
  maxWatermarks: new Map(),
  backlog: Infinity,
}
export const NO_WATERMARK: Progress = { ...NOT_STARTED, watermark: NaN }

export function isSameProgress(a: Progress, b: Progress): boolean {
  return (
    a === b ||
    (Object.is(a.watermark, b.watermark) &&
      a.backlog === b.backlog &&
      a.loads === b.loads &&
      isSameHolder(a.holder, b.holder) &&
      a.maxWatermarks.size === b.maxWatermarks.size &&
      a.maxWatermarks.entries().every(([source, watermark]) => b.maxWatermarks.get(source) === watermark))
  )
}

export function isSameHolder(a: WatermarkHolder | undefined, b: WatermarkHolder | undefined): boolean {
  return a?.source === b?.source && a?.partition === b?.partition
}

/** Takes the minimum watermark of the inputs that have one. Event time ends only when it has ended on all inputs. */
export function mergeProgress(inputs: Iterable<Progress>): Progress {
  const maxWatermarks = new Map<string, number>()
  let watermark = Infinity
  let holder: WatermarkHolder | undefined
  let alignmentWatermark = Infinity
  let hasIgnoredInput = false
  let endTimestamp: number | undefined
  for (const input of inputs) {
    if (input.endTimestamp !== undefined) endTimestamp = Math.max(input.endTimestamp, endTimestamp ?? -Infinity)
    if (Number.isNaN(input.watermark)) hasIgnoredInput = true
    else if (input.watermark < watermark) ({ watermark, holder } = input)
    if (input.backlog < alignmentWatermark) alignmentWatermark = input.backlog
    for (const [source, max] of input.maxWatermarks) {
      maxWatermarks.set(source, Math.max(max, maxWatermarks.get(source) ?? -Infinity))
    }
  }
  return {
    watermark: watermark === Infinity && hasIgnoredInput ? NaN : watermark,
    holder,
    maxWatermarks,
    backlog: alignmentWatermark,
    ...(endTimestamp !== undefined && { endTimestamp }),
  }
}

/** Reads progress from a checkpoint or a repartition record. Format 1 has no `holder` and no `maxWatermarks`. */
export function restoreProgress(stored: Pick<Progress, 'watermark' | 'backlog'> & Partial<Progress>): Progress {
  const { watermark, backlog, holder, maxWatermarks = NOT_STARTED.maxWatermarks, endTimestamp, loads } = stored
  return {
    watermark,
    holder,
    maxWatermarks,
    backlog,
    ...(endTimestamp !== undefined && { endTimestamp }),
    ...(loads?.confirmedIds && { loads }),
  }
}
