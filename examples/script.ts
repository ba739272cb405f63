// A connector for the examples: sources that emit in a scripted order, so that a rule can change between two records.
import type { Source } from 'millrace'

type Line<Inputs> = { [Name in keyof Inputs]: [source: Name, value: Inputs[Name]] }[keyof Inputs]

/** Call it within the job's build function. It keeps no state, so a restart replays all `lines`. */
export function script<Inputs>(lines: Line<Inputs>[]): <Name extends keyof Inputs>(name: Name) => Source<Inputs[Name]> {
  const wakeCallbacks: (() => void)[] = []
  let nextIndex = 0
  return (name) => ({
    rerunnable: true,
    open(context) {
      if (context.subtaskIndex > 0) return { poll: () => 'finished' }
      const partition = context.addPartition(String(name), 'line')
      wakeCallbacks.push(() => context.wake())
      return {
        poll() {
          if (nextIndex === lines.length) return 'finished'
          const [source, value] = lines[nextIndex]!
          if (source !== name) return 'waiting'
          partition.emit(value as never, nextIndex + 1)
          // The record has been flushed by then, so the next one cannot overtake it.
          setImmediate(() => {
            nextIndex++
            for (const wake of wakeCallbacks) wake()
          })
          return 'waiting'
        },
      }
    },
  })
}
