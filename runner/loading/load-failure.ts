import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'

/** Remedies by the pattern of Node's error message, for the messages that suggest no fix. */
const REMEDIES: readonly (readonly [RegExp, string])[] = [
  [
    /'millrace[\w/-]*' does not provide an export|not defined by "exports" in .*millrace.package\.json/,
    'Sources and sinks are in millrace/kafka and millrace/io. The manual lists all imports in docs/jobs.md',
  ],
  [
    /^Cannot find package '(@\/|~)/,
    'It matches no file through the paths of tsconfig.json, which apply to TypeScript files only. In JavaScript, use ' +
      'a relative path, or "imports" in package.json',
  ],
  [/^Cannot find package/, "Install it with npm in the job's project"],
  [/^Cannot use import statement/, 'Name the file .mjs or .ts, or set "type": "module" in package.json'],
]

export function createLoadError(path: string, cause: unknown): MillraceError {
  if (cause instanceof MillraceError) return cause
  const reason = getErrorMessage(cause).trimEnd()
  const remedy = REMEDIES.find(([pattern]) => pattern.test(reason))?.[1]
  const message = `${path} could not be loaded: ${reason}`
  return new MillraceError('INVALID_JOB', remedy ? `${message}. ${remedy}` : message, { cause })
}
