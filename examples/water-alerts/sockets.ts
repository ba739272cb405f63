// Type readings such as `ws1,1,40` into `nc -lk 8888`, and thresholds such as `30` into `nc -lk 8889`. Then:
//   millrace run examples/water-alerts/sockets.ts --parallelism 2
import { broadcastState, defineJob, type Collector } from 'millrace'
import { socketSource } from 'millrace/io'

const { READINGS_PORT = 8888, THRESHOLDS_PORT = 8889 } = process.env

export default defineJob('water-alerts-over-sockets', (env) => {
  const thresholds = env
    .fromSource('thresholds', socketSource({ port: Number(THRESHOLDS_PORT) }))
    .broadcast({ config: broadcastState<'threshold', number>() })

  env
    .fromSource('readings', socketSource({ port: Number(READINGS_PORT) }))
    .rebalance()
    .connect(thresholds)
    .process('detect', {
      processElement(line, { broadcast }, out: Collector<string>) {
        const [, id, level] = /^\s*([^,]+?)\s*,\s*\d+\s*,\s*(-?\d+(?:\.\d+)?)\s*$/.exec(line) ?? []
        const threshold = broadcast.config.get('threshold') ?? 0
        if (level === undefined) out.collect(`'${line}' is not a reading. Type id,ts,level`)
        else if (Number(level) > threshold) out.collect(`${id}: level ${level} is over ${threshold}`)
      },
      processBroadcastElement(line, { broadcast }, out) {
        if (!Number.isFinite(Number(line))) return out.collect(`'${line}' is not a threshold. Type a number`)
        broadcast.config.put('threshold', Number(line))
        out.collect(`the threshold is now ${Number(line)}`)
      },
    })
    .print()
})
