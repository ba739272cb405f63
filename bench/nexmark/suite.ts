import { createUniqueName, type Bench } from '../harness/bench.ts'
import { PARTITION_COUNT } from '../harness/dataset.ts'
import { isMillrace } from '../harness/systems.ts'
import { computeMedians, type Throughput } from '../harness/throughput.ts'
import { runToEnd, type EventTopic, type RunPlan } from './bounded-run.ts'
import { getEventCount, SYSTEM_PAIRS, type QueryName } from './queries.ts'
import type { NexmarkResult } from './report.ts'

/** Runs Nexmark queries on the input topics that they share, and deletes those when it is disposed. */
export class NexmarkSuite implements AsyncDisposable {
  private readonly inputs = new Map<number, EventTopic>()

  constructor(
    private readonly bench: Bench,
    private readonly isSelected: (system: string) => boolean,
    private readonly onFailure: (error: unknown) => void,
  ) {}

  /** Runs the systems in round-robin order, and returns their medians. One that fails has no result. */
  async runQuery(query: QueryName): Promise<NexmarkResult[]> {
    const input = await this.loadInput(this.bench.scaleCount(getEventCount(query)))
    const runsByPlan = new Map(this.listPlans(query).map((plan): [RunPlan, Throughput[]] => [plan, []]))
    for (let runIndex = 0; runIndex < this.bench.options.runs; runIndex++) {
      for (const [plan, results] of runsByPlan) {
        try {
          results.push(await runToEnd(this.bench, plan, input))
        } catch (error) {
          this.onFailure(error)
          runsByPlan.delete(plan)
        }
      }
    }
    return Array.from(runsByPlan, ([plan, results]) => ({ ...plan, ...computeMedians(results) }))
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const { topic } of this.inputs.values()) await this.bench.driver.request('delete', { naming: topic })
  }

  private listPlans(query: QueryName): RunPlan[] {
    const { parallelism: ownParallelism, peerParallelism } = this.bench.options
    return SYSTEM_PAIRS.flat()
      .filter(this.isSelected)
      .flatMap((system) => {
        const parallelisms = isMillrace(system) && ownParallelism ? [ownParallelism] : peerParallelism
        return parallelisms.map((parallelism) => ({ query, system, parallelism }))
      })
  }

  private async loadInput(eventCount: number): Promise<EventTopic> {
    if (!this.inputs.has(eventCount)) {
      const request = { topic: createUniqueName(), partitions: PARTITION_COUNT, eventCount }
      await this.bench.driver.request('create', request)
      await this.bench.driver.request('loadNexmark', request)
      this.inputs.set(eventCount, request)
    }
    return this.inputs.get(eventCount)!
  }
}
