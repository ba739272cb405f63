import { existsSync } from 'node:fs'
import { chmod, mkdir, mkdtemp, rename, rm } from 'node:fs/promises'
import { join } from 'node:path'
import envPaths from 'env-paths'

export const CACHE_DIRECTORY = envPaths('millrace', { suffix: '' }).cache
/** For programs that root runs as another user, who cannot enter root's home directory. */
export const READABLE_CACHE_DIRECTORY = process.getuid?.() === 0 ? '/var/cache/millrace' : CACHE_DIRECTORY

/**
 * Returns the directory `name` in the user's cache, which `populate` fills on first use. It is renamed into place
 * atomically, so concurrent processes are safe.
 */
export async function getCachedDirectory(
  name: string,
  populate: (directory: string, finalDirectory: string) => Promise<unknown>,
  cacheDirectory = CACHE_DIRECTORY,
): Promise<string> {
  const directory = join(cacheDirectory, name)
  if (existsSync(directory)) return directory
  process.stderr.write(`Preparing ${directory} (first use only)\n`)
  await mkdir(cacheDirectory, { recursive: true })
  const temporaryDirectory = await mkdtemp(`${directory}.draft-`)
  try {
    await populate(temporaryDirectory, directory)
    await chmod(temporaryDirectory, 0o755)
    await rename(temporaryDirectory, directory)
  } catch (error) {
    if (!existsSync(directory)) throw error
  } finally {
    await rm(temporaryDirectory, { recursive: true, force: true })
  }
  return directory
}
