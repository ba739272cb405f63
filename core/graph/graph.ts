import type { DeadLetterPolicy } from '../api/error-policy.ts'
import { MillraceError } from '../util/errors.ts'
import { checkOneCommitLog } from './commit-log.ts'
import type { LogicalNode, NodeOutput, OperatorDescription } from './node.ts'

/** The immutable description of a job's dataflow. Each subtask builds its own, so no closure in it is shared. */
export interface LogicalGraph {
  readonly jobName: string
  readonly nodes: readonly LogicalNode[]
  /** Set by `onError: 'dead-letter'`. */
  readonly deadLetterPolicy?: DeadLetterPolicy | undefined
}

/** Collects nodes, and assigns their indexes and names. */
export class GraphBuilder {
  readonly #nodes: LogicalNode[]

  /** Starts with a copy of `nodes`. */
  constructor(nodes: readonly LogicalNode[] = []) {
    this.#nodes = [...nodes]
  }

  get nodes(): readonly LogicalNode[] {
    return this.#nodes
  }

  /** `ports` lists, for each input of the operator, the outputs that feed it. */
  addNode(description: OperatorDescription, ports: readonly (readonly NodeOutput[])[] = []): LogicalNode {
    const { id, kind } = description
    const index = this.#nodes.length
    const name = id ?? `${kind}#${index}`
    if (id !== undefined && this.#nodes.some((node) => node.id === id)) {
      throw new MillraceError(
        'INVALID_JOB',
        `Two operators have the id '${id}'. State is saved under the id, so it must be unique in the job`,
      )
    }
    const inputs = ports.flatMap((outputs, port) => outputs.map((output) => ({ ...output, port })))
    if (inputs.some(({ from }) => this.#nodes[from.index] !== from)) {
      throw new MillraceError('INVALID_JOB', `'${name}' reads a stream of another job or subtask`)
    }
    const node = { ...description, index, name, inputs }
    this.#nodes.push(node)
    return node
  }

  /** Throws if the graph is empty, or if its connectors need different commit logs. */
  build(jobName: string): LogicalGraph {
    if (this.#nodes.length === 0) {
      throw new MillraceError('INVALID_JOB', `Job '${jobName}' has no source. Start with env.fromSource(id, source)`)
    }
    checkOneCommitLog(jobName, this.#nodes)
    return { jobName, nodes: [...this.#nodes] }
  }
}
