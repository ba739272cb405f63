import Sequencer from '@jest/test-sequencer'

/** Without a cache, Jest starts the largest files first, and these would end minutes after all others. */
const FIRST_TEST_FILES = [
  'it-tests/chaos/chaos',
  // The chaos tests slow all others down many times, so they run beside tests that have no timer or server.
  'state/keyed/encoded-entries',
  'runtime/tables/kafka-streams-vectors',
  'state/keyed/model',
  'runtime/tables/dependants',
  'state/keyed/entry-table',
  'state/keyed/cost',
  'rules/evaluate-rules',
  'rules/model',
  'state/offload/offload',
  'connectors/kafka/records/batch',
  'runtime/operators/windows/flink-vectors',
  // The longest of the others. Those that mostly wait alternate with those that keep a core busy.
  'it-tests/cluster/takeover',
  'it-tests/time/backends',
  'it-tests/kafka/failover',
  'it-tests/runtime/slow-work',
  'it-tests/kafka/skipped-markers',
  'it-tests/cluster/reconfiguration',
  'it-tests/state/large-state',
  'it-tests/tables/kafka',
  'it-tests/exactly-once/crashes',
  'it-tests/cli/dashboard-faults',
  'runtime/time/live-equals-replay',
  'it-tests/exactly-once/lost-state',
  'it-tests/time/live',
]

function getRank({ path }) {
  const index = FIRST_TEST_FILES.findIndex((name) => path.endsWith(`/${name}.test.ts`))
  return index < 0 ? FIRST_TEST_FILES.length : index
}

/** Starts `FIRST_TEST_FILES` in their order, and then the other files in Jest's. */
export default class TestSequencer extends Sequencer {
  async sort(tests) {
    return (await super.sort(tests)).toSorted((a, b) => getRank(a) - getRank(b))
  }
}
