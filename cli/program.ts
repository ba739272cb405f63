import { Command } from 'commander'
import { isJobFile } from '../runner/loading/load-job.ts'
import { OWN_PACKAGE } from '../runner/package.ts'
import { addAlertsCommands } from './commands/alerts.ts'
import { addDeadLetterCommands } from './commands/dead-letters.ts'
import { addInspectCommand } from './commands/inspect.ts'
import { addInitCommand } from './commands/init.ts'
import { addOffsetCommands } from './commands/offsets.ts'
import { addRunCommand } from './commands/run.ts'
import { addRulesCommands } from './commands/rules.ts'
import { addSavepointCommand } from './commands/savepoint.ts'
import { addStateCommands } from './commands/state.ts'
import { validateEnvironmentVariables } from './environment-variables.ts'

export function createProgram(): Command {
  const program = new Command('millrace')
    .description(OWN_PACKAGE.description)
    .version(OWN_PACKAGE.version, '-v, --version')
    .exitOverride()
    .configureHelp({
      subcommandTerm: (command) => `${command.name()} ${command.usage().replace('[options]', '').trim()}`,
    })
    .configureOutput({
      outputError: (text, write) => write(addRunHint(redactFlagValue(text)).replace(/^error:/, 'millrace:')),
    })
    .showHelpAfterError('Add --help for the flags and examples.')
    .addHelpText('after', '\nExamples:\n  millrace init my-job\n  millrace run job.ts\n  millrace run --help')
  addInitCommand(program)
  addRunCommand(program)
  addAlertsCommands(program)
  addSavepointCommand(program)
  addInspectCommand(program)
  addStateCommands(program)
  addOffsetCommands(program)
  addRulesCommands(program)
  addDeadLetterCommands(program)
  validateEnvironmentVariables(program)
  return program
}

/** Removes the value of an unknown flag from `message`, since it may be a password. */
function redactFlagValue(message: string): string {
  return message.replace(/(unknown option '[^=']*)=.*'/, "$1'")
}

function addRunHint(message: string): string {
  const [, commandName = ''] = /unknown command '(.*)'/.exec(message) ?? []
  return isJobFile(commandName) ? `${message}(Did you mean millrace run ${commandName}?)\n` : message
}
