import { open } from 'node:fs/promises'

/** Returns the `code` of a system error, such as `ENOENT`, or an empty string if it has none. */
export function getSystemErrorCode(error: unknown): string {
  return (error as NodeJS.ErrnoException | undefined)?.code ?? ''
}

/** Makes new directory entries durable with fsync. Windows cannot open a directory, and does not need this. */
export async function syncDirectory(path: string): Promise<void> {
  if (process.platform === 'win32') return
  const directory = await open(path)
  await directory.sync().finally(() => directory.close())
}
