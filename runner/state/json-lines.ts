import { createReadStream } from 'node:fs'
import { describeUnsupportedContent } from '../../connectors/io/lines/file-signature.ts'
import { LineSplitter } from '../../connectors/io/lines/line-splitter.ts'
import { parseJson } from '../../core/formats/json/parse.ts'
import { skipByteOrderMark } from '../../core/formats/utf8.ts'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { getSystemErrorCode } from '../../core/util/files.ts'

const MAX_LINE_BYTES = 2 ** 28
const SPACE = 0x20
const TAB = 0x09

/**
 * Calls `visit` with the value of each line of a JSON Lines file that is not blank. The path `-` is standard input. An
 * error of `visit` is rethrown with the line number.
 */
export async function readJsonLines(path: string, visit: (value: unknown) => void): Promise<void> {
  const origin = path === '-' ? 'Standard input' : path
  const splitter = new LineSplitter()
  let lineNumber = 1
  const visitLines = (hasEnded: boolean): void => {
    try {
      for (; splitter.findLine(hasEnded); lineNumber++) {
        const { bytes, start, end } = splitter
        if (!isBlank(bytes, skipByteOrderMark(bytes, start, end), end)) visit(parseJson(bytes, start, end))
        splitter.consumeLine()
      }
      splitter.discardConsumed()
      if (splitter.bytes.length > MAX_LINE_BYTES)
        throw new MillraceError('LIMIT_EXCEEDED', `the line is longer than ${MAX_LINE_BYTES} bytes`)
    } catch (error) {
      const code = error instanceof MillraceError ? error.code : 'BAD_RECORD'
      const unsupported = lineNumber === 1 ? describeUnsupportedContent(splitter.bytes) : undefined
      const problem = unsupported ? ` is ${unsupported}` : `, line ${lineNumber}: ${getErrorMessage(error)}`
      throw new MillraceError(code, `${origin}${problem}. Nothing was changed`, { cause: error })
    }
  }
  for await (const chunk of readChunks(path)) {
    splitter.append(chunk)
    visitLines(false)
  }
  visitLines(true)
}

async function* readChunks(path: string): AsyncGenerator<Buffer> {
  try {
    yield* path === '-' ? process.stdin : createReadStream(path)
  } catch (cause) {
    const code = getSystemErrorCode(cause) === 'ENOENT' ? 'NOT_FOUND' : 'INVALID_OPTION'
    throw new MillraceError(code, `Cannot read ${path}: ${getErrorMessage(cause)}`, { cause })
  }
}

function isBlank(bytes: Buffer, start: number, end: number): boolean {
  while (start < end && (bytes[start] === SPACE || bytes[start] === TAB)) start++
  return start === end
}
