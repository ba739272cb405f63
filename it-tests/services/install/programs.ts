import { globSync } from 'node:fs'
import { symlink } from 'node:fs/promises'
import { join } from 'node:path'
import which from 'which'
import { getErrorMessage } from '../../../core/util/errors.ts'
import { runCommand } from '../command.ts'
import { CACHE_DIRECTORY, getCachedDirectory, READABLE_CACHE_DIRECTORY } from './cache.ts'
import { unpackDebianPackages } from './debian.ts'

interface Packages {
  /** What to tell the user to install. */
  title: string
  conda?: string
  debian?: string[]
  /** Where those packages put the program, if not in `usr/bin`, and any others that it needs. */
  paths?: string[]
  /** An absolute path to its data files that Debian's build has built in. */
  dataPath?: string
  /** A pattern for where a system package installs the program, if that is not on the PATH. */
  systemPath?: string
  /** Set if root runs it as another user. */
  isUnprivileged?: boolean
}

const PROGRAMS = {
  java: { title: 'a JDK, 25 or later' },
  javac: { title: 'a JDK, 25 or later' },
  mvn: { title: 'Apache Maven' },
  openssl: { title: 'OpenSSL' },
  'redis-server': { title: 'Redis 7 or later', conda: 'redis-server', debian: ['redis-server', 'redis-tools'] },
  kcat: { title: 'kcat 1.7 or later', conda: 'kafkacat', debian: ['kcat'] },
  chromium: { title: 'Chromium', debian: ['chromium', 'fonts-dejavu-core'], paths: ['usr/lib/chromium/chromium'] },
  weed: { title: 'SeaweedFS 4 or later', conda: 'seaweedfs' },
  postgres: {
    title: 'PostgreSQL 14 or later',
    conda: 'postgresql',
    debian: ['postgresql'],
    paths: ['usr/lib/postgresql/*/bin/postgres', 'usr/lib/postgresql/*/bin/initdb'],
    systemPath: '/usr/lib/postgresql/*/bin/postgres',
    isUnprivileged: true,
  },
  'prometheus-alertmanager': {
    title: 'Alertmanager under that name',
    debian: ['prometheus-alertmanager'],
    dataPath: '/usr/share/prometheus/alertmanager',
  },
} satisfies Record<string, Packages>

type Program = keyof typeof PROGRAMS

const pathByProgram = new Map<Program, Promise<string>>()

/** The path of a program: the one on the PATH, or else a copy fetched into the user's cache. */
export function findProgram(program: Program): Promise<string> {
  if (!pathByProgram.has(program)) pathByProgram.set(program, locateProgram(program))
  return pathByProgram.get(program)!
}

async function locateProgram(program: Program): Promise<string> {
  const installed = await which(program, { nothrow: true })
  const {
    title,
    conda,
    debian,
    paths = [`usr/bin/${program}`],
    dataPath,
    systemPath,
    isUnprivileged,
  }: Packages = PROGRAMS[program]
  if (installed) return installed
  const systemProgram = systemPath && globSync(systemPath).sort().at(-1)
  if (systemProgram) return systemProgram

  const cacheDirectory = isUnprivileged ? READABLE_CACHE_DIRECTORY : CACHE_DIRECTORY
  const installers = [
    conda && ((directory: string, finalDirectory: string) => createCondaEnvironment(conda, directory, finalDirectory)),
    debian && ((directory: string) => unpackDebianPackages(debian, paths, directory, dataPath)),
  ]
  let failures = ''
  for (const install of installers) {
    try {
      if (install) return join(await getCachedDirectory(program, install, cacheDirectory), 'bin', program)
    } catch (error) {
      failures += `\nFetching it failed: ${getErrorMessage(error).trim()}`
    }
  }
  const alternative = conda ? ', or micromamba, which fetches it' : ''
  throw new Error(`'${program}' is not on the PATH. Install ${title}${alternative}.${failures}`)
}

/** The paths that the programs have built in point to `finalDirectory`. */
async function createCondaEnvironment(name: string, directory: string, finalDirectory: string): Promise<void> {
  const locations = ['--root-prefix', join(CACHE_DIRECTORY, 'micromamba'), '--prefix', join(directory, 'env')]
  locations.push('--relocate-prefix', join(finalDirectory, 'env'))
  await runCommand('micromamba', ['create', '-qy', ...locations, '--override-channels', '-c', 'conda-forge', name])
  await symlink('env/bin', join(directory, 'bin'))
}
