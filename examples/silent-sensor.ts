// Event-time timers: an alert when a sensor has sent nothing for an hour.
import { defineJob, valueState, type Collector } from 'millrace'
import { iterableSource } from 'millrace/io'

const HOUR_MS = 3_600_000

const readings = [
  { id: 'ws1', at: '2026-03-01T08:00Z' },
  { id: 'ws2', at: '2026-03-01T08:10Z' },
  { id: 'ws1', at: '2026-03-01T08:50Z' },
  { id: 'ws1', at: '2026-03-01T09:40Z' },
  { id: 'ws1', at: '2026-03-01T10:30Z' },
]

export default defineJob('silent-sensor', (env) => {
  env
    .fromSource('readings', iterableSource(readings), { timestamp: ({ at }) => Date.parse(at) })
    .keyBy((reading) => reading.id)
    .process('watch', {
      state: { lastSeen: valueState<number>() },
      processElement({ at }, { state, timerService }) {
        const previous = state.lastSeen.value()
        const lastSeen = Math.max(Date.parse(at), previous ?? -Infinity)
        state.lastSeen.update(lastSeen)
        if (previous !== undefined) timerService.deleteEventTimeTimer(previous + HOUR_MS)
        timerService.registerEventTimeTimer(lastSeen + HOUR_MS)
      },
      onTimer(time, { key, state, timerService }, out: Collector<string>) {
        state.lastSeen.clear()
        // The end of input fires every timer, but says nothing about the sensors.
        if (timerService.currentWatermark() === Infinity) return
        out.collect(`${key} has been silent since ${new Date(time - HOUR_MS).toISOString()}`)
      },
    })
    .print('alerts')
})
