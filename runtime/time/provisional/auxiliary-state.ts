import { mapState } from '../../../core/api/state-descriptors.ts'
import type { StateDescriptors, ValueState } from '../../../core/spi/state.ts'
import type { RawMap } from '../../../state/handles/raw-handles.ts'
import type { KeyedState } from '../../../state/keyed/keyed-state.ts'
import { Timeline, type TimelineStorage } from '../timeline.ts'

const STATE = '$auxiliary'

export const auxiliaryStates: StateDescriptors = { [STATE]: mapState() }

/** Values and timelines that few keys have. They share one map state, so that other keys pay for one empty cell. */
export class AuxiliaryState implements TimelineStorage {
  private readonly entries: RawMap<string, unknown>

  constructor(state: KeyedState) {
    this.entries = state.createRawMap(STATE)
  }

  createRawValue<V>(name: string): ValueState<V> {
    const { entries } = this
    return {
      value: () => entries.get(name) as V | undefined,
      update: (value) => entries.put(name, value),
      clear: () => entries.remove(name),
    }
  }

  createRawMap<V>(name: string): Pick<RawMap<number, V>, 'get' | 'put' | 'remove'> {
    const { entries } = this
    return {
      get: (key) => entries.get(`${name}/${key}`) as V | undefined,
      put: (key, value) => entries.put(`${name}/${key}`, value),
      remove: (key) => entries.remove(`${name}/${key}`),
    }
  }

  createTimeline<V>(name: string, pageSize = 64): Timeline<V> {
    return new Timeline(this, name, pageSize)
  }
}
