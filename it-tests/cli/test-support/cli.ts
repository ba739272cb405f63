import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { afterAll } from '@jest/globals'
import { CliProcess, killJobs, waitFor } from '../../support/index.ts'
import type { ProcessOptions } from '../../support/job-process.ts'

export function jobFile(name: string): string {
  return fileURLToPath(new URL(`../jobs/${name}.ts`, import.meta.url))
}

/** Creates a directory for one test file. `afterAll` removes it, and kills the job processes that are still running. */
export function createTemporaryDirectory(): string {
  const directory = mkdtempSync(join(tmpdir(), 'millrace-cli-'))
  afterAll(async () => {
    await killJobs()
    rmSync(directory, { recursive: true, force: true })
  })
  return directory
}

/** Runs a command to its end. */
export async function millrace(args: readonly string[], options?: ProcessOptions): Promise<CliProcess> {
  const command = new CliProcess(args, options)
  await command.exited
  return command
}

export async function millraceJson(args: readonly string[], options?: ProcessOptions): Promise<any> {
  const { exitCode, stdout, stderr } = await millrace([...args, '--json'], options)
  if (exitCode !== 0) throw new Error(`millrace ${args.join(' ')} ended with ${exitCode}: ${stderr}`)
  return JSON.parse(stdout)
}

/** Waits for the log to match, and returns the first group. */
export async function waitForLog(job: CliProcess, pattern: RegExp): Promise<string> {
  await waitFor(() => pattern.test(job.stderr) || job.exitCode !== undefined, { what: String(pattern) })
  const match = pattern.exec(job.stderr)
  if (!match) throw new Error(`The job ended without logging ${pattern}: ${job.stderr}`)
  return match[1] ?? match[0]
}

/** Returns the lines of standard error that are not JSON logs. */
export function getMessages({ stderr }: CliProcess): string[] {
  return stderr.split('\n').filter((line) => line !== '' && !line.startsWith('{'))
}
