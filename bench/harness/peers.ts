import { readFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { runCommand } from '../../it-tests/services/command.ts'
import { findProgram } from '../../it-tests/services/index.ts'

export const PEERS_DIRECTORY = join(import.meta.dirname, '../peers')

export async function buildJavaPeers(): Promise<void> {
  await runCommand(await findProgram('mvn'), ['--batch-mode', '--quiet', 'package'], { cwd: PEERS_DIRECTORY })
}

export async function installNodePeers(): Promise<void> {
  await runCommand('npm', ['install', '--ignore-scripts', '--no-audit'], { cwd: join(PEERS_DIRECTORY, 'node') })
}

/** Uses the parallel collector, which has the best throughput. Pause times do not matter for a backlog. */
export async function getJavaCommand(
  module: 'driver' | 'flink' | 'flink-sql' | 'streams',
  flags: string[],
): Promise<string[]> {
  const target = join(PEERS_DIRECTORY, module, 'target')
  const classPath = [join(target, 'classes'), readFileSync(join(target, 'classpath'), 'utf8')].join(delimiter)
  const commonFlags = [
    '-XX:+UseParallelGC',
    '--enable-native-access=ALL-UNNAMED',
    '-Dorg.slf4j.simpleLogger.defaultLogLevel=error',
    '-cp',
    classPath,
  ]
  return [await findProgram('java'), ...flags, ...commonFlags, `bench.${module.replace('-', '')}.Main`]
}
