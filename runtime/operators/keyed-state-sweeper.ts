import type { KeySelection } from '../../core/api/process-function.ts'
import type { Key, StateHandles, ValueState } from '../../core/spi/state.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { checkOptionNames } from '../../core/util/options.ts'
import { FrozenCopies } from '../../state/codec/frozen-copies.ts'
import { checkKey } from '../../state/key-groups.ts'
import type { KeyedState } from '../../state/keyed/keyed-state.ts'
import { SWEEP_SEQUENCE_STATE } from '../../state/keyed/layout.ts'
import type { KeyEnumerator } from '../../state/sweeps/key-enumerator.ts'
import type { KeyPage } from '../../state/sweeps/key-page.ts'
import { ListedKeyEnumerator } from '../../state/sweeps/listed-key-enumerator.ts'
import { findIndexAfter } from '../../state/sweeps/sweep-index.ts'
import { SweepLog, type GroupProgress, type Sweep, type sweepStates } from '../../state/sweeps/sweep-log.ts'
import { isInSweepRange } from '../../state/sweeps/sweep-range.ts'
import { getOutputTimestamp } from '../time/output-timestamp.ts'
import type { DeferredWork, OperatorContext } from './operator.ts'

const MAX_KEYS_PER_STEP = 2048

/** One pass over the keys of the subtask. It applies all sweeps that were pending at its start. */
interface Pass {
  readonly target: number
  readonly enumerator: KeyEnumerator | ListedKeyEnumerator
  page: KeyPage | undefined
  /** The index in `page` of the next key to visit. */
  nextIndex: number
}

/**
 * Implements `applyToKeyedState`. A checkpointed cursor visits the keys in a fixed order, so a key that the handler does
 * not change is not written. A key whose record or timer comes before the cursor gets its sweeps then, and stores the
 * sequence number that it has reached.
 *
 * Its operator must declare `sweepStates`, have it as `deferredWork`, and call its `snapshotState`.
 */
export class KeyedStateSweeper implements DeferredWork {
  private readonly keyedState: KeyedState
  private readonly log: SweepLog
  private readonly keySequence: ValueState<number>
  private readonly values = new FrozenCopies(throwReadOnly)
  private pass: Pass | undefined

  constructor(
    private readonly context: OperatorContext,
    private readonly processKeyedState: (value: unknown) => void,
  ) {
    const { handles, hasOwnBroadcastInput } = context.operatorStates
    this.keyedState = context.keyedState!
    this.keySequence = this.keyedState.createRawValue(SWEEP_SEQUENCE_STATE)
    this.log = new SweepLog(handles as StateHandles<typeof sweepStates>, this.keyedState.groups, hasOwnBroadcastInput)
  }

  get isPending(): boolean {
    return this.log.sweeps.length > 0
  }

  /** Starts a sweep. Call it while a broadcast record is processed, or from `Operator.open`. */
  add(value: unknown, selection: KeySelection = {}): void {
    const { timestamp, watermark, origin, position } = this.context.cursor
    const { isComplete, size } = this.keyedState.cache
    // A run that only upgrades a checkpoint opens the operators without their keys.
    const hasKeys = !isComplete || size > 0 || origin === ''
    this.log.add({ value, timestamp, watermark, ...checkKeySelection(selection) }, origin, position, hasKeys)
  }

  async run(): Promise<void> {
    const { log } = this
    this.pass ??= { target: log.sequence, enumerator: this.createEnumerator(), page: undefined, nextIndex: 0 }
    const { pass } = this
    const progress = log.selectGroup(pass.target)
    if (progress === undefined) return this.finishPass(pass)
    const page = (pass.page ??= await this.loadPage(pass, progress))
    if (page === undefined) return
    if (pass.nextIndex < page.keys.length) await this.visitKeys(pass, page, progress)
    log.advanceCursor(progress.group, page.ranks[pass.nextIndex] ?? page.endRank)
    if (pass.nextIndex < page.keys.length) return
    pass.page = undefined
    pass.nextIndex = 0
  }

  runForKey(key: Key): boolean {
    const group = this.keyedState.getKeyGroup(key)
    return !this.applySweeps(key, group, this.log.getAppliedSequence(key, group), this.log.sequence, true)
  }

  snapshotState(): void {
    this.log.snapshot()
  }

  /** If each pending sweep lists its keys, the pass costs nothing for the operator's other keys. */
  private createEnumerator(): Pass['enumerator'] {
    const { keyedState } = this
    const { sweeps } = this.log
    if (sweeps.some(({ keys }) => keys === undefined)) return keyedState.enumerateKeys()
    const keys = sweeps.flatMap((sweep) => sweep.keys!)
    return new ListedKeyEnumerator(Map.groupBy(keys, (key) => keyedState.getKeyGroup(key)))
  }

  private finishPass({ target, enumerator }: Pass): void {
    enumerator.close()
    this.pass = undefined
    this.log.removeThrough(target)
  }

  /** Omits the keys that no pending sweep selects, so that their state is not read. */
  private async loadPage({ enumerator }: Pass, { group, rank }: GroupProgress): Promise<KeyPage | undefined> {
    const page = await enumerator.loadPage(group, rank)
    if (page === undefined) return undefined
    const isSelected = page.keys.map((key) => this.log.getSweeps(key).length > 0)
    const select = <T>(items: readonly T[]): T[] => items.filter((_, index) => isSelected[index])
    return { keys: select(page.keys), ranks: select(page.ranks), endRank: page.endRank }
  }

  private async visitKeys(
    pass: Pass,
    { keys, ranks }: KeyPage,
    { group, completed, target }: GroupProgress,
  ): Promise<void> {
    const { keyedState } = this
    const { flow, signal } = this.context
    const batch = keys.slice(pass.nextIndex, pass.nextIndex + MAX_KEYS_PER_STEP)
    await keyedState.prefetch(batch, 0)
    await flow.renewTimeSlice()
    signal.throwIfAborted()
    for (let index = 0; index < Math.min(batch.length, keyedState.prefetchEnd) && !flow.isSuspended; index++) {
      keyedState.select(batch[index], index)
      // The cursor cannot stop between two keys of one rank.
      const sharesRank = ranks[pass.nextIndex] === ranks[pass.nextIndex + 1]
      if (!this.applySweeps(batch[index]!, group, completed, target, sharesRank)) break
      pass.nextIndex++
    }
    keyedState.release()
  }

  /**
   * Applies the sweeps after `cursorSequence` and up to `target` that the selected key has not had. Returns false if the
   * chain was suspended first. The key stores its sequence number in that case, or if `isAheadOfCursor` is set.
   */
  private applySweeps(
    key: Key,
    group: number,
    cursorSequence: number,
    target: number,
    isAheadOfCursor: boolean,
  ): boolean {
    const { log, keyedState, keySequence } = this
    const applied = Math.max(keySequence.value() ?? 0, cursorSequence)
    if (applied >= target) return true
    const sweeps = log.getSweeps(key)
    const { flow } = this.context
    keyedState.removeExpired()
    for (let index = findIndexAfter(sweeps, applied); index < sweeps.length && keyedState.hasState(); index++) {
      const sweep = sweeps[index]!
      if (sweep.sequence > target) break
      if (!isInSweepRange(sweep, key, group)) continue
      this.callHandler(key, sweep)
      flow.countRecord()
      if (!flow.isSuspended || sweep.sequence === target) continue
      keySequence.update(sweep.sequence)
      return false
    }
    if (isAheadOfCursor) keySequence.update(target)
    return true
  }

  private callHandler(key: Key, sweep: Sweep): void {
    const { cursor, operatorId } = this.context
    const { watermark, keyEvent } = cursor
    cursor.active = true
    cursor.key = key
    cursor.origin = ''
    cursor.keyEvent = 'processKeyedState'
    cursor.timestamp = getOutputTimestamp(sweep.timestamp, cursor.outputWatermark)
    cursor.watermark = Math.min(sweep.watermark, watermark)
    try {
      this.processKeyedState(this.values.get(sweep.value))
    } catch (error) {
      throw cursor.wrapOperatorError(operatorId, error)
    }
    cursor.active = false
    cursor.key = undefined
    cursor.keyEvent = keyEvent
    cursor.watermark = watermark
  }
}

function checkKeySelection(selection: KeySelection): KeySelection {
  checkOptionNames(selection, ['keys', 'keyPrefix'], 'ctx.applyToKeyedState')
  const { keys, keyPrefix } = selection
  if (keys === undefined && keyPrefix === undefined) return {}
  if (keyPrefix === undefined && Array.isArray(keys)) return { keys: [...new Set(keys.map(checkKey))] }
  if (keys === undefined && typeof keyPrefix === 'string') return { keyPrefix }
  throw new MillraceError('INVALID_OPTION', 'ctx.applyToKeyedState takes either keys, an array, or keyPrefix, a string')
}

function throwReadOnly(): never {
  throw new MillraceError(
    'INVALID_JOB',
    'The value that processKeyedState gets is read-only, since all keys share it. Copy it first',
  )
}
