import { basename, dirname } from 'node:path'
import { MillraceError } from '../../../core/util/errors.ts'
import type { Format } from '../../../core/spi/format.ts'
import { checkOptionNames, checkOneOf } from '../../../core/util/options.ts'
import type { Sink, SinkContext } from '../../../core/spi/sink.ts'
import { checkFormat } from '../../../core/formats/check-format.ts'
import { createSinkFormatWaiter } from '../../../core/util/format-waiter.ts'
import { resolvePath } from '../options.ts'
import { validateTarget } from './validate-target.ts'
import { DirectoryPublisher } from './directory-publisher.ts'
import { LineEncoder } from './line-encoder.ts'
import { PartFiles } from './part-files.ts'
import { IF_EXISTS, type IfExists } from './publisher.ts'
import { SingleFilePublisher } from './single-file-publisher.ts'
import { StagingWriter, state } from './staging-writer.ts'

/** Options of {@link fileSink}. Exactly one of `directory` and `path` is required. */
export type FileSinkOptions<T> = {
  /** Encodes each record as one line. A result that contains a line break fails the job with `OUTPUT_REFUSED`. */
  format: Format<T>
  /** How a job that starts without a checkpoint handles existing output. Default `'fail'`. */
  ifExists?: IfExists
} & (
  | {
      /** The output directory. Each subtask adds one file for each checkpoint in which it has output. */
      directory: string | URL
      path?: never
    }
  | {
      /** A single output file, which is appended to at each checkpoint. Not supported in cluster mode. */
      path: string | URL
      directory?: never
    }
)

/**
 * A sink that writes one line for each record, exactly once. Lines are staged in hidden files, and become visible when
 * their checkpoint commits.
 *
 * @example
 * alerts.sinkTo('alerts', fileSink({ path: 'alerts.jsonl', format: json(), ifExists: 'replace' }))
 */
export function fileSink<T>(options: FileSinkOptions<T>): Sink<T> {
  checkOptionNames(options ?? {}, ['directory', 'path', 'format', 'ifExists'], 'fileSink')
  const isSingleFile = options?.path !== undefined
  if (isSingleFile === (options?.directory !== undefined)) {
    throw new MillraceError('INVALID_OPTION', 'fileSink takes either a directory or a path')
  }
  const target = resolvePath(options.path ?? options.directory, `fileSink's ${isSingleFile ? 'path' : 'directory'}`)
  const ifExists = checkOneOf(options.ifExists ?? 'fail', IF_EXISTS, "fileSink's ifExists")
  checkFormat(options.format, 'fileSink')

  const createPartFiles = ({ jobName, operatorId }: SinkContext<typeof state>): PartFiles =>
    isSingleFile ? new PartFiles(dirname(target), [basename(target)]) : new PartFiles(target, [jobName, operatorId])

  const sink: Sink<T, typeof state> = {
    description: `${isSingleFile ? 'File' : 'Directory'} ${target}`,
    state,
    rerunnable: true,
    notInCluster: isSingleFile ? 'Give fileSink a directory in place of a path' : undefined,
    validate: (context) => validateTarget(target, createPartFiles(context), !context.isRestored && ifExists === 'fail'),
    async open(context) {
      const files = createPartFiles(context)
      const publisher = isSingleFile
        ? new SingleFilePublisher(target, files, context)
        : new DirectoryPublisher(files, context)
      const lines = new LineEncoder(options.format, target, createSinkFormatWaiter(context), context.captureRecord)
      const writer = new StagingWriter(target, lines, files, publisher, context)
      await writer.open(ifExists)
      return writer
    },
  }
  return sink as Sink<T>
}
