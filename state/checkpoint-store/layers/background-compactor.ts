import { getErrorMessage, hasCode } from '../../../core/util/errors.ts'
import type { Logger } from '../../../core/spi/logger.ts'
import { FileReader } from '../files/reader.ts'
import type { StorageLocation } from '../files/location.ts'
import type { FileWriter } from '../files/writer.ts'
import type { KeyedRows, Layer } from '../manifest.ts'
import { needsFullCompaction, planTieredCompaction } from './compaction-policy.ts'
import { applyCompaction, type CompactionResult, type CompactionTask, compactLayers } from './compaction.ts'

/** Lets small compactions of newer layers proceed during a long one. */
const MAX_CONCURRENT_COMPACTIONS = 3
/** With more layers than this, checkpoints wait for compaction. */
const MAX_LAYERS = 64
const MAX_CONSECUTIVE_FAILURES = 3

interface RunningCompaction {
  readonly task: CompactionTask
  readonly writer: FileWriter
  /** Never rejects. */
  done: Promise<void>
  result?: CompactionResult
}

/** Compacts layers while the job runs. A compaction takes effect when the next checkpoint refers to its output. */
export class BackgroundCompactor {
  /** Ordered by their layers, oldest first. Their inputs do not overlap. */
  private readonly runs = new Set<RunningCompaction>()
  private readonly stopping = new AbortController()
  private failures = 0
  private fatal: { error: unknown } | undefined

  constructor(
    private readonly directory: StorageLocation,
    private readonly createWriter: (checkpointId: number) => FileWriter,
    private readonly log: Logger,
  ) {}

  /**
   * Starts a compaction if one is due. Layers after `appliedId` are excluded, since a store may still need their
   * changes.
   */
  scheduleIfNeeded(layers: readonly Layer[], appliedId: number): void {
    if (this.stopping.signal.aborted || this.fatal || this.runs.size >= MAX_CONCURRENT_COMPACTIONS) return
    const busyUpTo = [...this.runs].at(-1)?.writer.checkpointId ?? 0
    const free = layers.filter(({ upTo }) => upTo > busyUpTo && upTo <= appliedId)
    const count =
      this.runs.size === 0 && needsFullCompaction(free, appliedId) ? free.length : planTieredCompaction(free)
    if (count === 0) return
    const inputs = free.slice(-count)
    const task = { inputs, isFull: inputs[0] === layers[0] }
    const run: RunningCompaction = { task, writer: this.createWriter(inputs.at(-1)!.upTo), done: Promise.resolve() }
    this.runs.add(run)
    run.done = this.execute(run)
  }

  async waitIfBacklogged(layers: readonly Layer[]): Promise<void> {
    if (layers.length > MAX_LAYERS) await [...this.runs].at(-1)?.done
  }

  /**
   * Returns `keyed` with the inputs of finished compactions replaced by their outputs. The caller then owns the output
   * files.
   */
  publish(keyed: KeyedRows): KeyedRows {
    if (this.fatal) throw this.fatal.error
    for (const run of this.runs) {
      if (!run.result) continue
      keyed = applyCompaction(keyed, run.result)
      this.runs.delete(run)
    }
    return keyed
  }

  /** Cancels all unpublished compactions and deletes their files. */
  async stop(): Promise<void> {
    this.stopping.abort()
    const runs = [...this.runs]
    this.runs.clear()
    await Promise.all(runs.map((run) => run.done.then(() => run.writer.discard())))
  }

  private async execute(run: RunningCompaction): Promise<void> {
    try {
      const reader = new FileReader(this.directory, { keepsSpans: true })
      run.result = await compactLayers(run.task, reader, run.writer, this.stopping.signal)
      this.failures = 0
    } catch (error) {
      await run.writer.discard()
      this.runs.delete(run)
      if (this.stopping.signal.aborted) return
      if (hasCode(error, 'CHECKPOINT_DAMAGED') || ++this.failures >= MAX_CONSECUTIVE_FAILURES) this.fatal = { error }
      else this.log.warn({ reason: getErrorMessage(error) }, 'Could not compact checkpoint files; retrying later')
    }
  }
}
