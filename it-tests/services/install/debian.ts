import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises'
import { basename, join } from 'node:path'
import { runCommand } from '../command.ts'

/**
 * Unpacks packages, and the dependencies that the system lacks, into `directory`. Needs no root.
 * `paths` are the programs' in them, and may be shell patterns.
 * `dataPath` is an absolute path that the first has built in. The program then runs in `directory`, and finds it there.
 */
export async function unpackDebianPackages(
  names: string[],
  paths: string[],
  directory: string,
  dataPath?: string,
): Promise<void> {
  const aptDirectory = join(directory, 'apt')
  await mkdir(join(aptDirectory, 'lists/partial'), { recursive: true })
  const settings = [`Dir::State::Lists=${aptDirectory}/lists`, `Dir::Cache=${aptDirectory}`, 'Debug::NoLocking=1']
  const apt = (...args: string[]): Promise<string> =>
    runCommand('apt-get', [...settings.flatMap((setting) => ['-o', setting]), ...args], { cwd: aptDirectory })

  await apt('update')
  const plan = await apt('install', '--simulate', '--no-install-recommends', ...names)
  await apt('download', ...new Set([...names, ...(plan.match(/(?<=^Inst )\S+/gm) ?? [])]))
  for (const file of await readdir(aptDirectory)) {
    if (file.endsWith('.deb')) await runCommand('dpkg-deb', ['--extract', join(aptDirectory, file), directory])
  }
  await rm(aptDirectory, { recursive: true })
  if (dataPath) await makePathRelative(join(directory, paths[0]!), dataPath)

  const createLauncher = (path: string): string => `#!/bin/sh
root=$(dirname "$0")/..
LD_LIBRARY_PATH=$(printf '%s:' "$root"/usr/lib/*-linux-gnu* "$root"/usr/lib/*-linux-gnu*/pulseaudio "$root"/lib/*-linux-gnu*)$root/usr/lib
export LD_LIBRARY_PATH
[ -d /etc/fonts ] || export FONTCONFIG_PATH="$root/etc/fonts" XDG_DATA_HOME="$root/usr/share"
${dataPath ? 'cd "$root"' : ''}
exec "$root"/${path} "$@"
`
  await mkdir(join(directory, 'bin'), { recursive: true })
  for (const path of paths)
    await writeFile(join(directory, 'bin', basename(path)), createLauncher(path), { mode: 0o755 })
}

/** Replaces `/usr/share/x` by `usr//share/x`, since a string in a binary must keep its length. */
async function makePathRelative(program: string, path: string): Promise<void> {
  const content = await readFile(program, 'latin1')
  await writeFile(program, content.replaceAll(path, path.slice(1).replace('/', '//')), 'latin1')
}
