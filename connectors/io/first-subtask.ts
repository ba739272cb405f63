import type { SourceReader } from '../../core/spi/source.ts'

/**
 * Wraps `open` so that only subtask 0 reads an input that cannot be split. That subtask keeps the position after a
 * rescale, because redistribution assigns the only element of a list state to subtask 0.
 */
export function openOnFirstSubtask<Context extends { subtaskIndex: number }>(
  open: (context: Context) => SourceReader | Promise<SourceReader>,
): (context: Context) => SourceReader | Promise<SourceReader> {
  return (context) => (context.subtaskIndex === 0 ? open(context) : { poll: () => 'finished' })
}
