import type { StateDescriptor, StateDescriptors } from '../../core/spi/state.ts'
import type { ListCell } from '../cells/list-cell.ts'
import type { MapCell } from '../cells/map-cell.ts'
import { getStateFormat, getStateSchema, isKeyedKind } from '../cells/state-format.ts'
import { setField } from '../codec/storable.ts'
import { ItemConverter } from '../handles/item-converter.ts'
import { ListHandle } from '../handles/list-handle.ts'
import { describeState } from '../labels.ts'
import type { OperatorStatePart } from '../snapshot.ts'
import { BroadcastHandle, ReadonlyBroadcastHandle } from './broadcast-handle.ts'
import { OperatorSlot } from './operator-slot.ts'

export interface OperatorStatesOptions {
  readonly operatorId: string
  readonly subtask: number
  /** Keyed descriptors are ignored. */
  readonly descriptors: StateDescriptors
  /** As `getSubtaskParts` returns them. Those of other operators are ignored. */
  readonly parts: readonly OperatorStatePart[]
  /** Whether this subtask includes broadcast state in its snapshots. Subtask 0 always does. */
  readonly savesBroadcast?: boolean
}

/** The list and broadcast states of one operator in one subtask. */
export class OperatorStates {
  /** By name: lists, and broadcast states that can be changed while `broadcastWritable` is set. */
  readonly handles: Record<string, unknown> = {}
  readonly readonlyBroadcast: Record<string, unknown> = {}
  broadcastWritable = false
  private readonly saved = new Map<string, OperatorSlot<unknown>>()

  constructor(private readonly options: OperatorStatesOptions) {
    for (const [name, descriptor] of Object.entries(options.descriptors)) {
      if (!isKeyedKind(descriptor.kind)) this.open(name, descriptor)
    }
  }

  /** Whether this subtask reads the broadcast input for itself, so that it may be ahead of or behind the others. */
  get hasOwnBroadcastInput(): boolean {
    return this.options.savesBroadcast === true
  }

  /** Returns the parts that changed since the last call. The first call returns all parts. */
  snapshot(): OperatorStatePart[] {
    const { operatorId, subtask } = this.options
    return [...this.saved].flatMap(([name, slot]) => {
      const change = slot.snapshot()
      return change ? [{ operatorId, name, subtask, ...change }] : []
    })
  }

  private open(name: string, descriptor: StateDescriptor): void {
    const { operatorId, subtask, parts, savesBroadcast } = this.options
    const converter = new ItemConverter(describeState(operatorId, name), descriptor.options)
    const format = getStateFormat(getStateSchema(name, descriptor))
    const restored = parts.find((part) => part.operatorId === operatorId && part.name === name)?.bytes
    if (descriptor.kind === 'broadcast') {
      const slot = new OperatorSlot<MapCell>(format, restored)
      setField(this.handles, name, new BroadcastHandle(slot, converter, () => this.broadcastWritable))
      setField(this.readonlyBroadcast, name, new ReadonlyBroadcastHandle(slot, converter))
      if (subtask === 0 || savesBroadcast) this.saved.set(name, slot)
    } else {
      const slot = new OperatorSlot<ListCell>(format, restored)
      setField(this.handles, name, new ListHandle(slot, converter))
      this.saved.set(name, slot)
    }
  }
}
