import { operatorListState } from '../../core/api/state-descriptors.ts'
import type { Source } from '../../core/spi/source.ts'
import type { RuleRecord } from '../../rules/index.ts'

const state = { ids: operatorListState<string>() }

/**
 * A source for a broadcast input that emits `rules` at every start, after a deletion for each rule of the previous run
 * that is no longer among them. Sending a rule again unchanged has no effect, so a restart applies exactly the edits.
 */
export function ruleListSource(rules: readonly RuleRecord[], description: string): Source<RuleRecord, typeof state> {
  return {
    description,
    state,
    rerunnable: true,
    open(context) {
      const ids = new Set(rules.flatMap(({ key }) => key ?? []))
      const deletions = context.state.ids.get().flatMap((key) => (ids.has(key) ? [] : { key, value: null }))
      const records = [...deletions, ...rules]
      const partition = context.addPartition('rules', 'rule')
      let emittedCount = 0
      return {
        poll(maxRecords) {
          for (const record of records.slice(emittedCount, emittedCount + maxRecords))
            partition.emit(record, ++emittedCount)
          const isFinished = emittedCount === records.length
          // A checkpoint between two polls must list both the old and the new rules.
          context.state.ids.update(isFinished ? [...ids] : records.flatMap(({ key }) => key ?? []))
          if (isFinished) partition.finish()
          return isFinished ? 'finished' : 'more'
        },
        hasReadBacklog: () => emittedCount === records.length,
      }
    },
  }
}
