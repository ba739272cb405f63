import { operatorListState } from '../../core/api/state-descriptors.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { checkOptionNames } from '../../core/util/options.ts'
import { declareCapabilities } from '../../core/util/capabilities.ts'
import type { Source, SourceContext, SourceReader } from '../../core/spi/source.ts'
import { wrapFileError } from './file-errors.ts'
import { advancePosition, openAtPosition, createStartPosition, type FilePosition } from './file-position.ts'
import { openOnFirstSubtask } from './first-subtask.ts'
import { LINE_OPTIONS, LineReader, resolveLineOptions, type LineOptions } from './lines/line-reader.ts'
import { resolvePath } from './options.ts'

/** Options of {@link fileSource}. */
export interface FileSourceOptions<T> extends LineOptions<T> {
  /** The input file: a path, resolved against the working directory, or a `file:` URL. */
  path: string | URL
}

const state = { position: operatorListState<FilePosition>() }

/**
 * A bounded source that decodes one record from each line of a UTF-8 file. One subtask reads the file, and a restored
 * job resumes at the checkpointed offset. A line that cannot be decoded fails the job with `BAD_RECORD`.
 *
 * @example
 * env.fromSource('readings', fileSource({ path: 'readings.jsonl', format: json() }))
 */
export function fileSource<T>(options: FileSourceOptions<T>): Source<T> {
  checkOptionNames(options ?? {}, ['path', ...LINE_OPTIONS], 'fileSource')
  const path = resolvePath(options?.path, "fileSource's path")
  const lineOptions = resolveLineOptions(options, 'fileSource')
  const source: Source<T, typeof state> = {
    description: `File ${path}`,
    state,
    rerunnable: true,
    open: openOnFirstSubtask((context) => openFile(path, lineOptions, context)),
  }
  return declareCapabilities(source, { format: lineOptions.format })
}

async function openFile<T>(
  path: string,
  options: Required<LineOptions<T>>,
  context: SourceContext<T, typeof state>,
): Promise<SourceReader> {
  let position = { ...(context.state.position.get()[0] ?? createStartPosition(path)), path }
  let isFinished = false
  const stream = await openAtPosition(position, context.signal)
  const lines: LineReader<T> = new LineReader(path, options, context, {
    onConsumed: (bytes) => (position = advancePosition(position, bytes)),
    onBadLine(reason) {
      throw new MillraceError('BAD_RECORD', `${path}, line ${lines.lineNumber}: ${reason}. Correct or remove that line`)
    },
  })
  lines.lineNumber = position.line
  lines.readFrom(stream)

  return {
    poll(maxRecords) {
      if (stream.errored) throw wrapFileError('read', path, stream.errored)
      const result = lines.poll(maxRecords)
      isFinished = result === 'finished'
      if (isFinished) lines.partition.finish()
      return result
    },
    hasReadBacklog: () => isFinished,
    snapshotState() {
      lines.discardConsumed()
      context.state.position.update([{ ...position, line: lines.lineNumber }])
    },
    close: () => void stream.destroy(),
  }
}
