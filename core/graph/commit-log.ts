import type { CommitLogProvider } from '../spi/commit-log.ts'
import { MillraceError } from '../util/errors.ts'
import type { LogicalNode } from './node.ts'

type ConnectorNode = Pick<LogicalNode, 'connector' | 'kind' | 'name'>

/** Returns the commit log that the connectors of `nodes` write through, if any does. */
export function findCommitLog(nodes: readonly ConnectorNode[]): CommitLogProvider | undefined {
  const [node = nodes.find(({ connector }) => connector?.commitLog)] = listDecidingNodes(nodes)
  return node?.connector?.commitLog
}

/** Throws `INVALID_JOB` unless one transaction can hold all that the connectors of `nodes` write through commit logs. */
export function checkOneCommitLog(jobName: string, nodes: readonly ConnectorNode[]): void {
  const kinds = new Set(nodes.flatMap((node) => node.connector?.commitLog?.kind ?? []))
  if (kinds.size > 1) {
    throw new MillraceError(
      'INVALID_JOB',
      `Job '${jobName}' needs transactions in ${[...kinds].join(' and ')}, but can commit in only one`,
    )
  }
  const [first, ...others] = listDecidingNodes(nodes)
  const conflicting = others.find((node) => getDestination(node) !== getDestination(first!))
  if (!conflicting) return
  const [subject, remedy] =
    conflicting.kind === 'sink'
      ? ['exactly-once output', "Give both the same connection settings, or one deliveryGuarantee: 'at-least-once'"]
      : [
          'dead letters',
          'Keep the dead-letter topic of only one, or add an exactly-once sink, whose cluster then holds all',
        ]
  throw new MillraceError(
    'INVALID_JOB',
    `Job '${jobName}' cannot commit its ${subject} atomically: '${first!.name}' writes to ${getDestination(first!)}, and ` +
      `'${conflicting.name}' to ${getDestination(conflicting)}. One transaction cannot span both. ${remedy}`,
  )
}

/** The sinks that name a destination, or if there is none, the sources that do. */
function listDecidingNodes(nodes: readonly ConnectorNode[]): ConnectorNode[] {
  const candidates = nodes.filter((node) => getDestination(node) !== undefined)
  const sinks = candidates.filter(({ kind }) => kind === 'sink')
  return sinks.length > 0 ? sinks : candidates
}

function getDestination({ connector }: ConnectorNode): string | undefined {
  return connector?.commitLog?.destination
}
