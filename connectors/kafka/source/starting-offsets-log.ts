import { crc32c } from '@node-rs/crc32'
import type { SourceConfig } from './options.ts'
import type { KafkaSourceContext, StartingOffsetsHashes } from './state.ts'

const MAX_LISTED_OFFSETS = 256

/**
 * Logs if the option `startingOffsets` differs from the one that the restored offsets started from, since it then has
 * no effect. Returns what the next checkpoint stores. It is a warning only at the first start after the change.
 */
export function checkStartingOffsets(
  { startingOffsets }: SourceConfig,
  { state, jobName, operatorId, subtaskIndex, log }: KafkaSourceContext<unknown>,
): StartingOffsetsHashes {
  const flags = formatResetFlags(startingOffsets)
  const configured = crc32c(flags.join(' '))
  const restored = state.partitions.get().flatMap((partition) => partition.startingOffsets ?? [])
  const applied = restored[0]?.applied ?? configured
  if (applied !== configured && subtaskIndex === 0) {
    const target = flags.length > MAX_LISTED_OFFSETS ? [...flags.slice(0, 2), '…'] : flags
    const command = ['millrace offsets reset', quoteArgument(jobName), '--source', quoteArgument(operatorId), ...target]
    log[restored.some((hashes) => hashes.configured === configured) ? 'info' : 'warn'](
      { operator: operatorId },
      `The startingOffsets of source '${operatorId}' have changed, but it continues from its checkpoint. To apply ` +
        `them, stop the job and run, with its --brokers and --checkpoints: ${command.join(' ')}`,
    )
  }
  return { applied, configured }
}

/** Their text is hashed into checkpoints, so it must not change. */
function formatResetFlags(choice: SourceConfig['startingOffsets']): string[] {
  if (typeof choice === 'string') return [`--to-${choice}`]
  if ('timestamp' in choice) return ['--to-timestamp', new Date(choice.timestamp).toJSON()]
  if ('group' in choice) return ['--to-group', quoteArgument(choice.group)]
  if (choice.length === 0) return ['--to-earliest']
  return ['--to-offset', ...choice.map(({ topic, partition, offset }) => `${topic}:${partition}:${offset}`).sort()]
}

/** Quotes `text` for a POSIX shell, unless it is a plain word. */
function quoteArgument(text: string): string {
  return /^\w[\w.:/-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`
}
