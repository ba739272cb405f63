import { hash } from 'node:crypto'
import { unionListState } from '../../core/api/state-descriptors.ts'
import type { Key, ListState } from '../../core/spi/state.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { hashKey } from '../../state/key-groups.ts'
import type { OperatorContext } from '../operators/operator.ts'
import { estimateBytes } from '../task/flow/size-sampler.ts'
import type { RowChange } from './changes.ts'
import { decodeRowKey, formatKey } from './row-keys.ts'
import { isEqualValue } from './row-values.ts'

const MAX_SAMPLE_ROWS = 64
const MAX_SAMPLE_ROW_BYTES = 16 * 1024
const FILTER_LENGTH = 4096

/** The user functions of one view, on which the state of its consumer depends. */
export interface ViewFunctions {
  readonly consumerId: string
  /** The side output that the view reads. */
  readonly tag: string
  readonly sourceText: string
  /** Returns the part of the functions' result that must not change. */
  readonly evaluate: (row: unknown, key: Key) => unknown
}

/** What one subtask stores. `results` has an element for each of `rows`, which is undefined if the functions threw. */
interface SavedSample {
  readonly rows: readonly (readonly [key: Key, row: unknown])[]
  readonly views: readonly { readonly tag: string; readonly sourceHash: string; readonly results: unknown[] }[]
}

/** The current row of a sampled key. `results` has an element for each view, once it has been computed. */
interface SampledRow {
  row: unknown
  results: unknown[] | undefined
}

export const viewCheckStates = { $sample: unionListState() }

/**
 * Detects an upgrade that changes a function of a view, which would then retract other rows than it has added. It stores
 * a reservoir sample of the table's rows with the functions' results, and computes them again at each start.
 */
export class ViewCheck {
  private readonly views: readonly ViewFunctions[]
  private readonly savedSamples: ListState<SavedSample>
  private readonly rows = new Map<Key, SampledRow>()
  /** 1 at the hash of each key of `rows`. It spares most lookups, for which V8 would internalize the key. */
  private readonly keyFilter = new Uint8Array(FILTER_LENGTH)
  private nextSampledSequence: number
  private hasChanged = false

  constructor(private readonly context: OperatorContext) {
    this.views = context.chainedOperators.flatMap(({ viewFunctions }) => viewFunctions ?? [])
    this.savedSamples = context.operatorStates.handles['$sample'] as ListState<SavedSample>
    this.nextSampledSequence = this.views.length > 0 ? 0 : Infinity
  }

  /** Throws `INCOMPATIBLE_STATE` if a view's source text and its results both differ from the stored ones. */
  open(): void {
    const samples = this.savedSamples.get()
    for (const view of this.views) this.checkView(view, samples)
    const keyedState = this.context.keyedState!
    const groups = new Set(this.views.length > 0 ? keyedState.groups : [])
    const ownRows = samples.flatMap(({ rows }) => rows).filter(([key]) => groups.has(keyedState.getKeyGroup(key)))
    for (const [key, row] of ownRows.slice(0, MAX_SAMPLE_ROWS)) this.rows.set(key, { row, results: undefined })
    this.save()
  }

  /** A sampled key follows its row, since a function may differ on values that the table no longer has. */
  addChange({ key, value, previous, sequence }: RowChange): void {
    const mayBeSampled = previous !== null && this.rows.size > 0 && this.keyFilter[getFilterIndex(key)] === 1
    const sampled = mayBeSampled ? this.rows.get(key) : undefined
    if (sampled === undefined) {
      if (value !== null && sequence >= this.nextSampledSequence) this.addSample(key, value, sequence)
      return
    }
    if (value === null) this.rows.delete(key)
    sampled.row = value
    sampled.results = undefined
    this.hasChanged = true
  }

  snapshotState(): void {
    if (this.hasChanged) this.save()
  }

  private addSample(key: Key, row: unknown, sequence: number): void {
    const { rows } = this
    this.nextSampledSequence = sequence + Math.floor(sequence / MAX_SAMPLE_ROWS)
    if (rows.size >= MAX_SAMPLE_ROWS) rows.delete([...rows.keys()][Math.floor(Math.random() * rows.size)]!)
    rows.set(key, { row, results: undefined })
    this.keyFilter[getFilterIndex(key)] = 1
    this.hasChanged = true
  }

  private save(): void {
    this.keyFilter.fill(0)
    for (const [key, sampled] of this.rows) {
      this.keyFilter[getFilterIndex(key)] = 1
      if (sampled.results !== undefined) continue
      if (estimateBytes(sampled.row) > MAX_SAMPLE_ROW_BYTES) this.rows.delete(key)
      else sampled.results = this.views.map((view) => evaluateRow(view, sampled.row, key))
    }
    const rows = Array.from(this.rows, ([key, { row }]) => [key, row] as const)
    const views = this.views.map((view, index) => ({
      tag: view.tag,
      sourceHash: hashSourceText(view),
      results: Array.from(this.rows.values(), ({ results }) => results![index]),
    }))
    this.savedSamples.update(views.length > 0 ? [{ rows, views }] : [])
    this.hasChanged = false
  }

  private checkView(view: ViewFunctions, samples: readonly SavedSample[]): void {
    let hasOtherText = false
    let changedKey: Key | undefined
    for (const { rows, views } of samples) {
      const saved = views.find(({ tag }) => tag === view.tag)
      if (saved === undefined) continue
      hasOtherText ||= saved.sourceHash !== hashSourceText(view)
      changedKey ??= rows.find(([key, row], index) => {
        const result = saved.results[index]
        return result !== undefined && !isEqualValue(result, evaluateRow(view, row, key))
      })?.[0]
    }
    if (changedKey === undefined && !hasOtherText) return
    const { log, operatorId, subtaskIndex } = this.context
    const subject = `A filter, mapValues, groupBy or foreignKey function before '${view.consumerId}'`
    const remedy =
      `give '${view.consumerId}' and the table operators after it new ids, and run once with --allow-dropped-state ` +
      '(allowDroppedState in code) to compute them again from the table'
    const finding =
      changedKey === undefined
        ? `${subject} has changed. Its results are equal for a sample of the rows. If they differ for others, ${remedy}`
        : `${subject} gives another result than before for the row ${formatKey(decodeRowKey(changedKey))}. Change ` +
          `that back; or ${remedy}`
    // A function that is not pure must not prevent the restart of an unchanged job.
    if (changedKey !== undefined && hasOtherText) throw new MillraceError('INCOMPATIBLE_STATE', finding)
    if (subtaskIndex === 0) log.warn({ operator: operatorId }, finding)
  }
}

function getFilterIndex(key: Key): number {
  return hashKey(key, 0) & (FILTER_LENGTH - 1)
}

function evaluateRow({ evaluate }: ViewFunctions, row: unknown, key: Key): unknown {
  try {
    return evaluate(row, key)
  } catch {
    return undefined
  }
}

function hashSourceText({ sourceText }: ViewFunctions): string {
  return hash('sha256', sourceText, 'base64')
}
