import type { Bench } from '../harness/bench.ts'
import type { Measurement } from '../report/results.ts'
import { measureDeviceRules, measureRuleChange, measureThresholdRule } from './alert-rules.ts'
import { measureCollections, measureCheckpointHistory } from './checkpoints.ts'
import { measureCliffs } from './cliffs.ts'
import { measureClusterCost, measureHandover } from './cluster.ts'
import {
  measureKafkaCheckpointCost,
  measureKafkaCheckpointHistory,
  measureKafkaCheckpointRestart,
} from './kafka-checkpoints.ts'
import { measureRedisKeys, measureRocksdbKeys, measureTimers } from './large-state.ts'
import { measureLatency, measureRuleLatency } from './latency.ts'
import { measureIdleCpu, measureStartUp } from './lifecycle.ts'
import { measureFanOut, measureLargeValues } from './memory-bounds.ts'
import { measureEmbeddedThroughput, measureStateImport } from './operations.ts'
import { measureOnErrorOverhead } from './on-error.ts'
import { measureDashboardOverhead, measureLongWindow } from './overheads.ts'
import { measurePostgresSink } from './postgres.ts'
import { measureTableFanOut, measureTableLoad } from './tables.ts'
import { measureVariations } from './variations.ts'

export const PROBES: Record<string, (bench: Bench) => Promise<Measurement[]>> = {
  latency: measureLatency,
  'rule-latency': measureRuleLatency,
  'threshold-rule': measureThresholdRule,
  'device-rules': measureDeviceRules,
  'rule-change': measureRuleChange,
  postgres: measurePostgresSink,
  'start-up': measureStartUp,
  idle: measureIdleCpu,
  'redis-keys': measureRedisKeys,
  'rocksdb-keys': measureRocksdbKeys,
  timers: measureTimers,
  'table-load': measureTableLoad,
  'table-fan-out': measureTableFanOut,
  'large-values': measureLargeValues,
  'fan-out': measureFanOut,
  collections: measureCollections,
  checkpoints: measureCheckpointHistory,
  'kafka-checkpoint-cost': measureKafkaCheckpointCost,
  'kafka-checkpoint-restart': measureKafkaCheckpointRestart,
  'kafka-checkpoint-history': measureKafkaCheckpointHistory,
  'long-window': measureLongWindow,
  variations: measureVariations,
  cliffs: measureCliffs,
  'on-error': measureOnErrorOverhead,
  ui: measureDashboardOverhead,
  embedded: measureEmbeddedThroughput,
  'state-import': measureStateImport,
  'cluster-cost': measureClusterCost,
  handover: measureHandover,
}
