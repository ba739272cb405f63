import { defineJob, heapBackend, type DataStream } from 'millrace'
import { buildGraph } from '../../../core/api/job.ts'
import { Coordinator } from '../../checkpoint/coordinator.ts'
import { createExecutionPlan } from '../../plan/execution-plan.ts'
import { Host } from '../../task/host.ts'
import { ManualClock } from '../../testing/manual-clock.ts'
import { RecordingSink } from '../../testing/recording-sink.ts'
import { createMemoryCheckpointStore, SILENT_LOGGER } from '../../testing/test-driver.ts'
import { SimulatedSource } from './simulated-source.ts'

const START_TIME = 100_000_000

/** The real runtime on a manual clock, with simulated sources and a sink for each stream that `build` returns. */
export class SimulatedRun<T extends { ts: number }> {
  readonly clock = new ManualClock(START_TIME)
  readonly sources: SimulatedSource<T>[]
  readonly lateRecorder = new RecordingSink()
  readonly recorders: RecordingSink[] = []
  coordinator: Coordinator | undefined
  private readonly checkpointStore = createMemoryCheckpointStore('live', SILENT_LOGGER)

  constructor(
    sourceCount: number,
    private readonly build: (inputs: DataStream<T>[]) => DataStream<unknown>[],
  ) {
    this.sources = Array.from({ length: sourceCount }, () => new SimulatedSource<T>(this.clock))
  }

  async start(parallelism: number) {
    const { clock, checkpointStore } = this
    const job = defineJob('live', (env) => {
      const streams = this.sources.map((each, index) =>
        env.fromSource(`in-${index}`, each, { timestamp: ({ ts }) => ts }),
      )
      for (const [index, stream] of this.build(streams).entries()) {
        stream.sinkTo(`out-${index}`, (this.recorders[index] ??= new RecordingSink()))
      }
    })
    const planOptions = { lateRecordSink: () => this.lateRecorder }
    const host = { jobName: job.name, jobSettings: {}, clock, log: SILENT_LOGGER, peers: [undefined] }
    const layout = { parallelism, backend: heapBackend(), namespace: 'live', cacheBytes: 2 ** 27, settings: {} }
    this.coordinator = new Coordinator({
      layout: {
        ...layout,
        executionPlan: createExecutionPlan(buildGraph(job), planOptions),
        allowDroppedState: false,
        clock,
      },
      checkpointStore,
      commitLog: undefined,
      checkpointTimeout: 100_000,
      startHosts: (coordinator) => [new Host({ ...host, buildGraph: () => buildGraph(job), planOptions, coordinator })],
    })
    await this.coordinator.open()
    await this.coordinator.checkpoint()
    await this.coordinator.read('all')
  }

  async settle() {
    for (const each of this.sources) each.notify()
    await this.coordinator?.drain()
  }

  async crash() {
    await this.coordinator?.close()
    this.coordinator = undefined
    for (const recorder of this.recorders) recorder.rollBack()
  }

  clearFaults() {
    for (const each of this.sources) each.blockDiscovery(false)
    for (const each of this.sources.flatMap(({ partitions }) => partitions)) each.fault = undefined
  }

  async close() {
    await this.crash()
    await this.checkpointStore.close()
  }
}
