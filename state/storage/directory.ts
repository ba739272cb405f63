import { randomUUID } from 'node:crypto'
import { type FileHandle, link, mkdir, open, readdir, stat, unlink } from 'node:fs/promises'
import { dirname, join, posix, resolve } from 'node:path'
import { inspect } from 'node:util'
import { declareCapabilities } from '../../core/util/capabilities.ts'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { getSystemErrorCode, syncDirectory } from '../../core/util/files.ts'
import type { CheckpointStorage, StorageDescriptor } from '../../core/spi/storage.ts'

/** `~` is not allowed in file names, so a temporary file is never mistaken for a checkpoint file. */
const TEMPORARY_SUFFIX = '.millrace~'
/** A younger temporary file may belong to a process that is still writing it. */
const STALE_AFTER_MS = 10 * 60_000
const MAX_CREATE_ATTEMPTS = 3
const MAX_READ_BYTES = 2 ** 30

/**
 * Returns a checkpoint storage in the directory `path`, which is created if missing. Its file system must support hard
 * links.
 *
 * @example
 * const options: RunOptions = { checkpoints: directoryStorage('/var/lib/millrace') }
 */
export function directoryStorage(path: string): StorageDescriptor<{ path: string }> {
  if (typeof path !== 'string' || path.trim() === '') {
    throw new MillraceError('INVALID_OPTION', `directoryStorage takes the path of a directory, not ${inspect(path)}`)
  }
  const absolute = resolve(path)
  return { kind: 'storage', description: absolute, module: import.meta.url, options: { path: absolute } }
}

export function openStorage({ path: root }: { path: string }): CheckpointStorage {
  async function attempt<T>(verb: string, name: string, action: (path: string) => Promise<T>): Promise<T> {
    const path = join(root, name)
    try {
      return await action(path)
    } catch (cause) {
      const remedy = getRemedy(cause)
      throw new MillraceError('STORAGE_FAILED', `Cannot ${verb} ${path}: ${getErrorMessage(cause)}. ${remedy}`, {
        cause,
      })
    }
  }

  const createFromParts = (name: string, parts: readonly Uint8Array[]): Promise<boolean> =>
    attempt('write', name, (path) => createFile(path, parts))
  const storage: CheckpointStorage = {
    create: (name, bytes) => createFromParts(name, [bytes]),
    read: (name, range) => attempt('read', name, (path) => ignoreMissing(readRange(path, range))),
    list: (directory) =>
      attempt('list', directory, async (path) => (await listFiles(path)).map((name) => posix.join(directory, name))),
    delete: (name) => attempt('delete', name, (path) => ignoreMissing(unlink(path))),
    async close() {},
  }
  return declareCapabilities(storage, { retainsNoBuffers: true, createFromParts })
}

function getRemedy(error: unknown): string {
  if (hasErrno(error, 'ENOSPC', 'EDQUOT')) {
    return 'The disk is full: free some space and start the job again. The last checkpoint is intact'
  }
  return (error as NodeJS.ErrnoException).syscall === 'link' && hasErrno(error, 'EPERM', 'ENOTSUP', 'ENOSYS')
    ? 'Checkpoints need a file system with hard links, which VM shared directories and mounted buckets often lack'
    : 'Check that the checkpoint location is a directory that this user may read and write'
}

/** Uses `link` because, unlike `rename`, it fails if `path` exists. The file still appears atomically. */
async function createFile(path: string, parts: readonly Uint8Array[], attempt = 1): Promise<boolean> {
  const directory = dirname(path)
  const temporary = join(directory, randomUUID() + TEMPORARY_SUFFIX)
  const file = await openNew(temporary)
  try {
    await closing(file, () => writeParts(file, parts).then(() => file.datasync()))
    await link(temporary, path)
  } catch (error) {
    if (hasErrno(error, 'EEXIST')) return false
    // After the wall clock is set forward, a listing may treat the temporary file as stale and delete it.
    if (hasErrno(error, 'ENOENT') && attempt < MAX_CREATE_ATTEMPTS) return await createFile(path, parts, attempt + 1)
    throw error
  } finally {
    await ignoreMissing(unlink(temporary))
  }
  await syncDirectory(directory)
  return true
}

/** `writev` can write fewer bytes than it is given without an error, as when the disk fills. `writeFile` cannot. */
async function writeParts(file: FileHandle, parts: readonly Uint8Array[]): Promise<void> {
  let { bytesWritten } = await file.writev(parts)
  for (const part of parts) {
    if (bytesWritten < part.length) await file.writeFile(part.subarray(Math.max(bytesWritten, 0)))
    bytesWritten -= part.length
  }
}

async function openNew(path: string): Promise<FileHandle> {
  const file = await ignoreMissing(open(path, 'wx'))
  if (file) return file
  await createDirectory(dirname(path))
  return open(path, 'wx')
}

async function createDirectory(directory: string): Promise<void> {
  const firstCreated = await mkdir(directory, { recursive: true })
  if (firstCreated === undefined) return
  for (let created = directory; created.length >= firstCreated.length; created = dirname(created))
    await syncDirectory(dirname(created))
}

async function readRange(path: string, range = { offset: 0, length: Infinity }): Promise<Buffer> {
  const file = await open(path, 'r')
  return closing(file, async () => {
    const { size } = await file.stat()
    const buffer = Buffer.allocUnsafeSlow(Math.max(0, Math.min(range.length, size - range.offset)))
    let filled = 0
    while (filled < buffer.length) {
      const readLength = Math.min(buffer.length - filled, MAX_READ_BYTES)
      const { bytesRead } = await file.read(buffer, filled, readLength, range.offset + filled)
      if (bytesRead === 0) break
      filled += bytesRead
    }
    return buffer.subarray(0, filled)
  })
}

async function listFiles(directory: string): Promise<string[]> {
  const entries = (await ignoreMissing(readdir(directory, { withFileTypes: true }))) ?? []
  const names = entries.filter((entry) => !entry.isDirectory()).map((entry) => entry.name)
  const temporaries = names.filter((name) => name.endsWith(TEMPORARY_SUFFIX))
  // Errors are ignored, since a reader need not have permission to delete files.
  await Promise.allSettled(temporaries.map((name) => removeIfStale(join(directory, name))))
  return names.filter((name) => !name.endsWith(TEMPORARY_SUFFIX))
}

async function removeIfStale(path: string): Promise<void> {
  if (Date.now() - (await stat(path)).mtimeMs > STALE_AFTER_MS) await unlink(path)
}

async function closing<T>(handle: FileHandle, use: () => Promise<T>): Promise<T> {
  try {
    return await use()
  } finally {
    await handle.close()
  }
}

async function ignoreMissing<T>(action: Promise<T>): Promise<T | undefined> {
  try {
    return await action
  } catch (error) {
    if (hasErrno(error, 'ENOENT')) return undefined
    throw error
  }
}

function hasErrno(error: unknown, ...codes: string[]): boolean {
  return codes.includes(getSystemErrorCode(error))
}
