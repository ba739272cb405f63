import { Option, type Command, type OptionValues } from 'commander'
import { hasCode, MillraceError } from '../core/util/errors.ts'
import { checkOneOf } from '../core/util/options.ts'
import { tuneGarbageCollector } from './garbage-collector.ts'

const TRUE_VALUES = ['true', '1', 'yes', 'on']
const FALSE_VALUES = ['false', '0', 'no', 'off']

/** Creates a flag that is also read from the environment variable `MILLRACE_<FLAG>`. */
export function createFlag(syntax: string, description: string): Option {
  const option = new Option(syntax, description)
  return option.env(`MILLRACE_${option.name().replaceAll('-', '_').toUpperCase()}`)
}

/** Creates an integer flag. Other text is passed through, so that the option's validation rejects it by name. */
export function createNumberFlag(syntax: string, description: string): Option {
  return createFlag(syntax, description).argParser((text) => (/^\s*-?\d+\s*$/.test(text) ? Number(text) : text))
}

export function createJsonFlag(): Option {
  return createFlag('--json', 'print JSON')
}

export interface CommandDefinition<Flags> {
  /** The name and the arguments. Optional ones may come before required ones. */
  readonly syntax: string
  readonly aliases?: readonly string[]
  readonly summary: string
  /** Added to the summary in the command's own help. */
  readonly details?: string
  /** The flags, grouped by their heading in the help. */
  readonly flags: Readonly<Record<string, readonly Option[]>>
  readonly examples: readonly string[]
  /** Imports its implementation dynamically, so that no command adds to the start-up time of another. */
  readonly action: (args: string[], flags: Flags) => Promise<void>
}

export function addCommand<Flags>(parent: Command, definition: CommandDefinition<Flags>): Command {
  const { syntax, aliases = [], summary, details, flags, examples, action } = definition
  const [name, ...parameters] = syntax.split(' ')
  const command = parent
    .command(name!)
    .usage([...parameters, '[options]'].join(' '))
    .allowExcessArguments()
    .aliases(aliases)
    .summary(summary)
    .description([summary, details].filter(Boolean).join('. '))
    .addHelpText('after', `\nExamples:\n${examples.map((example) => `  millrace ${example}`).join('\n')}`)
  const processFlags = [createFlag('--disable-gc-tuning', "leave V8's garbage collector at Node's settings")]
  for (const [heading, options] of Object.entries({ ...flags, Process: processFlags })) {
    for (const option of options) command.addOption(option.helpGroup(`${heading}:`))
  }
  command.action(async () => {
    checkValues(command)
    checkArguments(command, parameters)
    const { disableGcTuning, ...values } = getOptionValues(command)
    const runsJob = command.options.some((option) => option.name() === 'parallelism')
    if (!disableGcTuning) tuneGarbageCollector(runsJob ? values : undefined)
    await action(command.args, values as Flags).catch((error: unknown) => {
      throw addFlagNameToError(error, command)
    })
  })
  return command
}

function checkArguments(command: Command, parameters: readonly string[]): void {
  const required = parameters.filter((parameter) => parameter.startsWith('<'))
  const { length } = command.args
  if (length < required.length) command.error(`error: missing ${required.slice(length).join(' ')}`)
  if (length > parameters.length)
    command.error(`error: too many arguments. It takes ${parameters.join(' ') || 'only flags'}`)
}

/** In `--checkpoints $UNSET --cluster`, Commander takes the second flag for the value of the first. */
function checkValues(command: Command): void {
  const isFlag = (text: string): boolean => command.options.some(({ long }) => long === text.split('=')[0])
  const optionWithoutValue = command.options.find((option) =>
    isFlag(String(command.getOptionValue(option.attributeName()))),
  )
  if (optionWithoutValue) command.error(`error: option '${optionWithoutValue.flags}' argument missing`)
}

/** Returns the option values. Parses boolean variables itself, since Commander treats any value as true. */
function getOptionValues(command: Command): OptionValues {
  const { parent } = command
  // Commander gives a flag to the parent if that has it too, as `alerts` has those of `alerts list`.
  const parentValues = Object.entries(parent!.opts()).filter(([name]) => parent!.getOptionValueSource(name) === 'cli')
  const values: OptionValues = { ...command.opts(), ...Object.fromEntries(parentValues) }
  for (const option of command.options) {
    if (!option.isBoolean() || !isFromEnvironment(option, command)) continue
    const value = checkOneOf(
      process.env[option.envVar!]!.trim().toLowerCase(),
      [...TRUE_VALUES, ...FALSE_VALUES],
      option.envVar!,
    )
    values[option.attributeName()] = TRUE_VALUES.includes(value)
  }
  return values
}

/** Replaces the option name that starts an `INVALID_OPTION` message with the flag or variable that the user set. */
function addFlagNameToError(error: unknown, command: Command): unknown {
  if (!hasCode(error, 'INVALID_OPTION')) return error
  const [name = ''] = /^\w+(?= must )/.exec(error.message) ?? []
  const option = command.options.find((candidate) => candidate.attributeName() === name)
  if (!option) return error
  const displayName = isFromEnvironment(option, command) ? `${option.envVar} (${option.long})` : option.long
  return new MillraceError(error.code, displayName + error.message.slice(name.length))
}

function isFromEnvironment(option: Option, command: Command): boolean {
  return command.getOptionValueSource(option.attributeName()) === 'env'
}
