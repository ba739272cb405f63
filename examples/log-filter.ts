// Operator state that changes while the job runs: the words that a line must contain to pass.
import { defineJob, unionListState, type Collector } from 'millrace'
import { script } from './script.ts'

export default defineJob('log-filter', (env) => {
  const input = script<{ lines: string; words: string[] }>([
    ['lines', 'info: started'],
    ['lines', 'warn: disk is 80% full'],
    ['lines', 'error: disk is full'],
    ['words', ['critical']],
    ['lines', 'error: cannot write'],
    ['lines', 'critical: shutting down'],
  ])
  let words: string[] = []
  env
    .fromSource('lines', input('lines'))
    .connect(env.fromSource('words', input('words')).broadcast())
    .process('filter', {
      state: { words: unionListState<string>() },
      initializeState({ state, isRestored }) {
        words = isRestored ? [...new Set(state.words.get())] : ['error', 'warn', 'critical']
      },
      snapshotState({ state }) {
        state.words.update(words)
      },
      processElement(line, _, out: Collector<string>) {
        if (words.some((word) => line.includes(word))) out.collect(line)
      },
      processBroadcastElement(newWords) {
        words = newWords
      },
    })
    .print('passed')
})
