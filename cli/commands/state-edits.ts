import type { Command, Option } from 'commander'
import { formatRecord } from '../../core/util/format-record.ts'
import type { EditResult } from '../../runner/editing/checkpoint-edit.ts'
import type { KeyEditOptions, KeyEditReport } from '../../runner/state/key-edits.ts'
import type { ImportOptions } from '../../runner/state/state-transfer.ts'
import { createCheckpointFlags, JOB_ARGUMENT_HELP, type CheckpointFlags } from '../checkpoint-flags.ts'
import {
  createEditFlag,
  createEditFlags,
  EDIT_HELP,
  printEditResult,
  toEditOptions,
  type EditFlags,
} from '../edit-flags.ts'
import { addCommand, createFlag } from '../flags.ts'
import { withKafkaOption } from '../kafka-flags.ts'
import { formatTable, print } from '../output.ts'
import { resolveJobAndOperator, STEP_ARGUMENT_HELP } from '../state-arguments.ts'

type KeyEditFlags = EditFlags & KeyEditOptions

const ARGUMENTS_HELP = `${EDIT_HELP}. ${STEP_ARGUMENT_HELP}, and may be left out if the job has one`

/** Adds `set`, `delete`, `import` and `export` to the command `state`. */
export function addStateEditCommands(parent: Command): void {
  addCommand<KeyEditFlags>(parent, {
    syntax: 'set [job] [step] <key> <value>',
    summary: 'Replace states of one key',
    details: `<value> is a JSON object of states by name. The key's other states and its timers are kept. ${ARGUMENTS_HELP}`,
    flags: createKeyEditFlags('<value> is the JSON of this state alone'),
    examples: [`state set water-alerts detect sensor-1 '{"count":0}'`, 'state set sensor-1 0 --name count --dry-run'],
    async action(args, flags) {
      const { setKeyState } = await import('../../runner/state/key-edits.ts')
      const options = await resolveOptions(args.slice(0, -2), flags)
      await printKeyEdit(await setKeyState(args.at(-2)!, args.at(-1)!, options), flags)
    },
  })
  addCommand<KeyEditFlags>(parent, {
    syntax: 'delete [job] [step] <key>',
    aliases: ['rm'],
    summary: 'Delete the states and timers of one key',
    details: ARGUMENTS_HELP,
    flags: createKeyEditFlags('delete this state alone'),
    examples: ['state delete water-alerts detect sensor-1'],
    async action(args, flags) {
      const { deleteKeyState } = await import('../../runner/state/key-edits.ts')
      await printKeyEdit(await deleteKeyState(args.at(-1)!, await resolveOptions(args.slice(0, -1), flags)), flags)
    },
  })
  addCommand<EditFlags & ImportOptions>(parent, {
    syntax: 'import [job] [step] <file>',
    summary: 'Set the states of many keys from JSON Lines',
    details:
      'Each line is like {"key":"sensor-1","state":{"count":3}}, and the file - is standard input. Given its file, a ' +
      `job needs no checkpoint yet. ${ARGUMENTS_HELP}, or if the lines have "step"`,
    flags: createEditFlags(
      createStepFlag(),
      createEditFlag('--replace', "remove a key's states and timers that its line does not name"),
    ),
    examples: ['state import job.ts detect sensors.jsonl', 'state import water-alerts exported.jsonl --dry-run'],
    async action(args, flags) {
      const { importState } = await import('../../runner/state/state-transfer.ts')
      const result = await importState(args.at(-1)!, await resolveOptions(args.slice(0, -1), flags))
      const rows = Object.entries(result.keys).map(([step, keyCount]) => [step, formatKeyCount(keyCount)])
      await printEditResult(result, formatTable(rows) || 'The file has no keys\n', flags)
    },
  })
  addCommand<CheckpointFlags & { step?: string }>(parent, {
    syntax: 'export [job] [step]',
    summary: 'Print the states and timers of every key as JSON Lines, which import reads back without loss',
    details: `The job may be running. ${JOB_ARGUMENT_HELP}. ${STEP_ARGUMENT_HELP}; by default all are read`,
    flags: createCheckpointFlags(createStepFlag(), createFlag('--state <backend>', 'not needed').hideHelp()),
    examples: ['state export water-alerts > exported.jsonl', 'state export savepoints/before-upgrade detect'],
    async action(args, flags) {
      const { exportState } = await import('../../runner/state/state-transfer.ts')
      const source = withKafkaOption(flags)
      const [job, operatorId] = await resolveJobAndOperator(args, source)
      console.error(`Exported ${formatKeyCount(await exportState({ ...source, job }, operatorId, print))}`)
    },
  })
}

function createStepFlag(): Option {
  return createFlag('--step <id>', 'the same as [step]')
}

function createKeyEditFlags(nameDescription: string): Record<string, Option[]> {
  return createEditFlags(
    createStepFlag(),
    createEditFlag('--name <state>', nameDescription),
    createFlag('--key-type <type>', "string, number or bigint; by default that of the step's keys"),
  )
}

async function resolveOptions<Flags extends EditFlags & { step?: string }>(
  args: string[],
  flags: Flags,
): Promise<Flags> {
  const options = toEditOptions(flags)
  const [job, step] = await resolveJobAndOperator(args, options)
  return { ...options, job, step }
}

function printKeyEdit(result: EditResult<KeyEditReport>, flags: KeyEditFlags): Promise<void> {
  const { step, key, before, after } = result
  const rows = Object.entries({ before, after }).map(([label, state]) => [
    step,
    formatRecord(key),
    label,
    formatRecord(state),
  ])
  return printEditResult(result, formatTable(rows), flags)
}

function formatKeyCount(keyCount: number): string {
  return `${keyCount.toLocaleString('en')} ${keyCount === 1 ? 'key' : 'keys'}`
}
