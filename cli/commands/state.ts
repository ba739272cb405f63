import type { Command, Option } from 'commander'
import { MillraceError } from '../../core/util/errors.ts'
import { formatRecord } from '../../core/util/format-record.ts'
import { checkPositiveInteger } from '../../core/util/options.ts'
import type { KeyEntry } from '../../runner/state/keyed-operators.ts'
import type { StateSource } from '../../runner/state/state-reader.ts'
import { parseKeyCandidates } from '../../runner/state/typed-keys.ts'
import { createCheckpointFlags, JOB_ARGUMENT_HELP, type CheckpointFlags } from '../checkpoint-flags.ts'
import { addCommand, createFlag, createNumberFlag } from '../flags.ts'
import { withKafkaOption } from '../kafka-flags.ts'
import { ListPrinter, type OutputOptions } from '../output.ts'
import { resolveJobAndOperator, STEP_ARGUMENT_HELP } from '../state-arguments.ts'
import { addStateEditCommands } from './state-edits.ts'

interface StateFlags extends StateSource, OutputOptions {
  step?: string
  keyType?: string
  limit?: number
}

type PrintedEntry = KeyEntry & { keyType: string }

const ARGUMENTS_HELP = `${JOB_ARGUMENT_HELP}. ${STEP_ARGUMENT_HELP}; by default all are read`

export function addStateCommands(program: Command): void {
  const state = program.command('state').description("Read, edit, import and export a job's keyed state")
  addCommand<CheckpointFlags & StateFlags>(state, {
    syntax: 'get [job] [step] <key>',
    summary: "Print one key's state",
    details: `${ARGUMENTS_HELP}. The key 1 finds 1, '1' and 1n`,
    flags: createStateFlags(createFlag('--key-type <type>', 'only a string, a number or a bigint')),
    examples: ['state get sensor-1', 'state get water-alerts detect sensor-1 --state redis://localhost --json'],
    action: async (args, flags) => printKeyState(args, withKafkaOption(flags)),
  })
  addCommand<CheckpointFlags & StateFlags>(state, {
    syntax: 'list [job] [step]',
    aliases: ['ls'],
    summary: 'Print every key with its state',
    details: ARGUMENTS_HELP,
    flags: createStateFlags(createNumberFlag('--limit <n>', 'at most this many')),
    examples: ['state list --limit 20', 'state list savepoints/before-upgrade detect --json'],
    action: async (args, flags) => printAllState(args, withKafkaOption(flags)),
  })
  addStateEditCommands(state)
}

function createStateFlags(commandFlag: Option): Record<string, Option[]> {
  return createCheckpointFlags(
    createFlag('--step <id>', 'the same as [step]'),
    createFlag('--state <backend>', 'as given to run; get reads from it if it is Redis'),
    commandFlag,
  )
}

async function printKeyState(args: string[], flags: StateFlags): Promise<void> {
  const { json, step: _, keyType, ...source } = flags
  const keyText = args.at(-1)!
  const keys = parseKeyCandidates(keyText, keyType)
  const [job, operatorId] = await resolveJobAndOperator(args.slice(0, -1), flags)
  const { openState } = await import('../../runner/state/state-reader.ts')
  const reader = await openState({ ...source, job })
  const entries = await reader.find(keys, operatorId).finally(() => reader.close())
  if (entries.length === 0) {
    throw new MillraceError(
      'NOT_FOUND',
      `The key ${keyText} has no committed state. millrace state list shows those that do`,
    )
  }
  const printer = createEntryPrinter({ json })
  await printer.add(entries.map(addKeyType))
  await printer.end('')
}

async function printAllState(args: string[], flags: StateFlags): Promise<void> {
  const limit = flags.limit === undefined ? Infinity : checkPositiveInteger(flags.limit, 'limit')
  const [job, operatorId] = await resolveJobAndOperator(args, flags)
  const { scanEntries } = await import('../../runner/state/keyed-operators.ts')
  const printer = createEntryPrinter(flags)
  await scanEntries({ ...flags, job }, operatorId, async (entries) => {
    await printer.add(entries.slice(0, limit - printer.count).map(addKeyType))
    return printer.count < limit
  })
  await printer.end('No key has state. millrace inspect shows operator and broadcast state')
}

function addKeyType({ step, key, state }: KeyEntry): PrintedEntry {
  return { step, key, keyType: typeof key, state }
}

function createEntryPrinter(options: OutputOptions): ListPrinter<PrintedEntry> {
  return new ListPrinter(options, ({ step, key, state }) => [step, formatRecord(key).padEnd(16), formatRecord(state)])
}
