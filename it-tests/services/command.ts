import { execFile } from 'node:child_process'

interface CommandOptions {
  cwd?: string
  input?: Uint8Array
  /** Of the output; `latin1` keeps bytes as they are. */
  encoding?: BufferEncoding
  timeout?: number
  uid?: number
  gid?: number
}

/**
 * Runs `program` until it exits, and returns its standard output. On failure, the error message includes its output.
 */
export function runCommand(
  program: string,
  args: string[],
  { input, ...options }: CommandOptions = {},
): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, { encoding: 'utf8', maxBuffer: Infinity, ...options }, (error, stdout) => {
      if (error) reject(new Error(`${error.message}${stdout.slice(-2000)}`))
      else resolve(stdout)
    })
    // A program that fails before reading its input is reported by its exit code.
    child.stdin?.on('error', () => {}).end(input)
  })
}
