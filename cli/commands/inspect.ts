import { inspect } from 'node:util'
import type { Command } from 'commander'
import prettyBytes from 'pretty-bytes'
import type { CheckpointReport, InspectOptions, OperatorReport } from '../../runner/tools/inspect.ts'
import { countStoredRecords, IN_FLIGHT_OPERATOR_ID, type StoredQueue } from '../../runtime/in-flight/stored-queues.ts'
import { createCheckpointFlags, JOB_ARGUMENT_HELP, type CheckpointFlags } from '../checkpoint-flags.ts'
import { addCommand, createFlag } from '../flags.ts'
import { withKafkaOption } from '../kafka-flags.ts'
import { print, printJson, formatTable } from '../output.ts'

const VALUE_PREVIEW_OPTIONS = { depth: 2, breakLength: Infinity, compact: true, maxArrayLength: 5, maxStringLength: 60 }

export function addInspectCommand(program: Command): void {
  addCommand<CheckpointFlags & InspectOptions>(program, {
    syntax: 'inspect [job]',
    summary: "Show a checkpoint: each subtask's partitions and offsets, and the job's states and their sizes",
    details: JOB_ARGUMENT_HELP,
    flags: createCheckpointFlags(
      createFlag('--count-keys', 'count keys even if there is more than 16 MiB of keyed state'),
    ),
    examples: ['inspect', 'inspect job.ts --brokers localhost:9092 --json', 'inspect savepoints/before-upgrade'],
    async action([job], flags) {
      const { inspectCheckpoint } = await import('../../runner/tools/inspect.ts')
      const report = await inspectCheckpoint({ ...withKafkaOption(flags), job: job ?? flags.job })
      await (flags.json ? printJson(report) : print(formatReport(report)))
    },
  })
}

function formatReport(report: CheckpointReport): string {
  const { partitions, steps: operators } = report
  const offsetRows = partitions.map(({ step, subtask, topic, partition, offset }) => [
    step,
    subtask,
    topic,
    partition,
    offset,
  ])
  const stateRows = operators.flatMap((operator) =>
    createStateRows(
      operator,
      partitions.some(({ step }) => step === operator.id),
    ),
  )
  const sections = [
    formatTable(createSummaryRows(report)),
    partitions.length > 0 && formatTable([['SOURCE', 'SUBTASK', 'TOPIC', 'PARTITION', 'NEXT OFFSET'], ...offsetRows]),
    formatTable([['STEP', 'STATE', 'KIND', 'VERSION', 'SIZE', 'HOLDS'], ...stateRows]),
  ]
  return sections.filter(Boolean).join('\n')
}

function createSummaryRows(report: CheckpointReport): string[][] {
  const { job, id, time, savepointId, location, parallelism, lineage, retained, sizes } = report
  return [
    ['Job', job],
    [savepointId ? 'Savepoint of' : 'Checkpoint', `${id}, taken at ${new Date(time).toISOString()}`],
    ['Location', location],
    ['Parallelism', String(parallelism)],
    ['Keyed state', `${prettyBytes(sizes.keyedBytes)} in ${sizes.keyedRows} rows`],
    ['Other state', prettyBytes(sizes.operatorBytes)],
    ...(lineage.savepoint ? [['Started from', lineage.savepoint.location]] : []),
    ...(retained.length > 0 ? [['Also retained', retained.join(', ')]] : []),
  ]
}

function createStateRows(
  { id, keys, keyedStates, states }: OperatorReport,
  isKafkaSource: boolean,
): (string | number)[][] {
  const keyedSize = keys === undefined ? 'see --count-keys' : `${keys} keys in the step`
  return [
    ...keyedStates.map(({ name, kind, version }) => [id, name, kind, version, keyedSize]),
    ...states.map(({ name, kind, version, subtasks }) => [
      id,
      name,
      kind,
      version,
      prettyBytes(subtasks.reduce((totalBytes, { bytes }) => totalBytes + bytes, 0)),
      isKafkaSource
        ? ''
        : describeValues(
            id,
            subtasks.map(({ value }) => value),
          ),
    ]),
  ]
}

/** `values` has each subtask's value of one operator state. */
function describeValues(operatorId: string, values: readonly unknown[]): string {
  if (operatorId !== IN_FLIGHT_OPERATOR_ID)
    return values.map((value) => inspect(value, VALUE_PREVIEW_OPTIONS)).join(' ')
  const descriptions = Array.from(
    Map.groupBy(values.flat() as StoredQueue[], ({ ids }) => ids[0]),
    ([id, queues]) => `${queues.reduce((count, queue) => count + countStoredRecords(queue), 0)} records at the ${id}`,
  )
  return descriptions.join('; ') || 'no records'
}
