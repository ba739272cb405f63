import type { Command, Option } from 'commander'
import type { DeadLetter, DeadLetterOptions } from '../../runner/tools/dead-letters.ts'
import { addCommand, createFlag, createNumberFlag } from '../flags.ts'
import { createTopicFlags, withKafkaOption, type KafkaFlags } from '../kafka-flags.ts'
import { formatPayload, ListPrinter, printJson, type OutputOptions } from '../output.ts'

type Flags = DeadLetterOptions & KafkaFlags & OutputOptions

const TOPIC_ARGUMENT_HELP =
  '[topic] is the dead-letter topic, the file of a job that has one, or the name of a job of millrace alerts'
const MAX_VALUE_LENGTH = 200

export function addDeadLetterCommands(program: Command): void {
  const parent = program
    .command('dead-letters')
    .alias('dlq')
    .description('List and replay the records that a job set aside')
  addCommand<Flags>(parent, {
    syntax: 'list [topic]',
    aliases: ['ls'],
    summary: 'Print the dead letters that have not been replayed, with their origin and reason',
    details: TOPIC_ARGUMENT_HELP,
    flags: createDeadLetterFlags(),
    examples: ['dead-letters list readings-dead --brokers localhost:9092', 'dead-letters list job.ts --json'],
    async action([topicOrJob], flags) {
      const { listDeadLetters } = await import('../../runner/tools/dead-letters.ts')
      const printer = new ListPrinter(flags, createRow)
      await listDeadLetters(topicOrJob, withKafkaOption(flags), (letters) => printer.add(letters))
      await printer.end(
        flags.all ? 'There are no dead letters' : 'No dead letters are waiting. --all adds the replayed ones',
      )
    },
  })
  addCommand<Flags>(parent, {
    syntax: 'replay [topic]',
    summary: 'Write those dead letters back to the partitions that they came from',
    details: `Fix the job first. Every reader of that topic sees them again. ${TOPIC_ARGUMENT_HELP}`,
    flags: createDeadLetterFlags(
      createFlag('--to <topic>', 'write them here instead'),
      createFlag('--dry-run', 'only count them'),
    ),
    examples: ['dead-letters replay readings-dead --brokers localhost:9092'],
    async action([topicOrJob], flags) {
      const { replayDeadLetters } = await import('../../runner/tools/dead-letters.ts')
      const result = await replayDeadLetters(topicOrJob, withKafkaOption(flags))
      if (flags.json) return printJson(result)
      const { replayed, to, dryRun, skipped, duplicates } = result
      if (duplicates) console.error(`Further dead letters of the same records, which are not replayed: ${duplicates}`)
      if (skipped) console.error(`Dead letters with no record to replay, since retention had deleted it: ${skipped}`)
      if (skipped && replayed === 0) return
      const summary = `${replayed} dead ${replayed === 1 ? 'letter' : 'letters'} to ${to.join(', ')}`
      console.error(
        replayed === 0 ? 'No dead letters are waiting' : `${dryRun ? 'Would replay' : 'Replayed'} ${summary}`,
      )
    },
  })
}

function createDeadLetterFlags(...commandFlags: Option[]): Record<string, Option[]> {
  return createTopicFlags(
    createFlag('--all', 'also those that were replayed before'),
    createFlag('--late', 'given a job, take its topic of late records'),
    createNumberFlag('--limit <n>', 'at most this many'),
    ...commandFlags,
  )
}

function createRow({ origin, time, key, value, reason, isRecordDeleted }: DeadLetter): string[] {
  return [
    time.toISOString(),
    origin ? `${origin.topic}-${origin.partition}, offset ${origin.offset}` : '(no origin)',
    formatPayload(key),
    isRecordDeleted ? '(deleted from its topic)' : formatPayload(value).slice(0, MAX_VALUE_LENGTH),
    reason ?? '',
  ]
}
