import { relative, resolve } from 'node:path'
import type { Command } from 'commander'
import { addCommand } from '../flags.ts'
import { print } from '../output.ts'

export function addInitCommand(program: Command): void {
  addCommand(program, {
    syntax: 'init [directory]',
    summary: 'Make a small project with a job, a test and a compose file',
    details: 'The directory is the current one by default. No file is overwritten, but a package.json is added to',
    flags: {},
    examples: ['init my-job'],
    async action([directory = '.']) {
      const projectDirectory = resolve(directory)
      const { createProject } = await import('../../runner/tools/project-template.ts')
      createProject(projectDirectory)
      const path = relative('.', projectDirectory)
      const commands = [path && `cd ${quotePath(path, process.platform)}`, 'npm install', 'npm start', 'npm test']
      await print(`Made a project in ${projectDirectory}. Next:\n\n  ${commands.filter(Boolean).join('\n  ')}\n`)
    },
  })
}

/** Quotes `path` for the shell of `platform`. A Windows path has no double quote, and its backslashes are not escapes. */
export function quotePath(path: string, platform: NodeJS.Platform): string {
  if (/^[\w./-]+$/.test(path)) return path
  return platform === 'win32' ? `"${path}"` : `'${path.replaceAll("'", String.raw`'\''`)}'`
}
