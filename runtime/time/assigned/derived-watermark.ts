import { unionListState } from '../../../core/api/state-descriptors.ts'
import type { ListState, StateDescriptors } from '../../../core/spi/state.ts'
import type { OperatorContext } from '../../operators/operator.ts'
import type { Progress } from '../progress.ts'
import { searchPairs, type Pairs } from '../timeline.ts'
import type { WatermarkGenerator } from './assign-timestamps.ts'

const STATE = '$derivedWatermarks'
/** The records within this much former event time share one `Step`, which bounds the number of steps. */
const STEP_SPAN_MS = 1000

export const derivedWatermarkStates: StateDescriptors = { [STATE]: unionListState() }

/** The output watermark rises to `watermark` once the input watermark has reached `inputWatermark`. */
interface Step {
  inputWatermark: number
  watermark: number
}

/**
 * The watermark of an `assignTimestamps` whose input mixes partitions. A record raises it only when the input watermark
 * has caught up with the record's former timestamp, so that it does not depend on how the partitions are interleaved.
 * Subtasks exchange their steps through `Progress.maxWatermarks`, so that one with no records holds nothing back.
 */
export class DerivedWatermark implements WatermarkGenerator {
  maxTimestamp = -Infinity
  private watermark = -Infinity
  private inputWatermark = -Infinity
  /** The last step that has been taken. */
  private lastStep: Step = { inputWatermark: -Infinity, watermark: -Infinity }
  /** The index of each span of `STEP_SPAN_MS`, and its step. */
  private readonly pendingSteps: Pairs = []
  private readonly state: ListState<Step>
  private readonly outputKey: string
  private readonly inputKey: string

  constructor(
    { operatorId, operatorStates }: OperatorContext,
    private readonly maxOutOfOrdernessMs: number,
  ) {
    this.outputKey = operatorId
    this.inputKey = `$input-${operatorId}`
    this.state = operatorStates.handles[STATE] as ListState<Step>
    for (const { inputWatermark, watermark } of this.state.get()) {
      this.addStep(inputWatermark, watermark)
      this.maxTimestamp = Math.max(this.maxTimestamp, watermark + maxOutOfOrdernessMs + 1)
    }
  }

  advance(timestamp: number, formerTimestamp: number): void {
    if (timestamp > this.maxTimestamp) this.maxTimestamp = timestamp
    const inputWatermark = Number.isNaN(formerTimestamp) ? -Infinity : formerTimestamp - 1
    this.addStep(inputWatermark, timestamp - this.maxOutOfOrdernessMs - 1)
  }

  /** Takes the steps that `inputWatermark` has reached, and returns the output watermark. */
  update(inputWatermark: number): number {
    if (inputWatermark > this.inputWatermark) {
      this.inputWatermark = inputWatermark
      const steps = this.pendingSteps
      let index = 0
      for (; index < steps.length && (steps[index + 1] as Step).inputWatermark <= inputWatermark; index += 2) {
        this.takeStep(steps[index + 1] as Step)
      }
      if (index > 0) steps.splice(0, index)
    }
    return this.watermark
  }

  /** `downstream` is undefined while records wait, which another subtask's step must not overtake. */
  deriveProgress(input: Progress, downstream: Progress | undefined): Progress {
    const { inputKey, outputKey } = this
    const otherWatermark = downstream?.maxWatermarks.get(outputKey)
    if (otherWatermark !== undefined) this.addStep(downstream!.maxWatermarks.get(inputKey)!, otherWatermark)
    const watermark = this.update(input.watermark)
    const maxWatermarks = new Map(input.maxWatermarks)
    maxWatermarks.set(inputKey, this.lastStep.inputWatermark).set(outputKey, this.lastStep.watermark)
    if (input.watermark < Infinity) return { ...input, maxWatermarks, watermark, endTimestamp: undefined }
    return { ...input, maxWatermarks, endTimestamp: this.maxTimestamp > -Infinity ? this.maxTimestamp : undefined }
  }

  snapshot(): void {
    this.state.update([this.lastStep, ...(this.pendingSteps.filter((_, index) => index % 2 === 1) as Step[])])
  }

  private addStep(inputWatermark: number, watermark: number): void {
    if (!(watermark > this.watermark)) return
    if (inputWatermark <= this.inputWatermark) return this.takeStep({ inputWatermark, watermark })
    const steps = this.pendingSteps
    const span = Math.floor(inputWatermark / STEP_SPAN_MS)
    const index = searchPairs(steps, span, false)
    if (steps[index] !== span) return void steps.splice(index, 0, span, { inputWatermark, watermark })
    const step = steps[index + 1] as Step
    if (watermark <= step.watermark) return
    step.inputWatermark = Math.max(step.inputWatermark, inputWatermark)
    step.watermark = watermark
  }

  private takeStep(step: Step): void {
    if (step.watermark <= this.watermark) return
    this.watermark = step.watermark
    this.lastStep = step
  }
}
