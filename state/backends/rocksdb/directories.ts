// Only one thread can have a database open, so each subtask has its own: DIRECTORY/JOB/v1-FIRST-LAST-RANDOM, named
// after its range of key groups. A rescale changes the ranges, and the new databases are restored from the checkpoint.
import { mkdir, mkdtemp, readdir, rm } from 'node:fs/promises'
import { join } from 'node:path'
import RocksDB, { type Options } from 'rocksdb-native'
import type { StoreContext } from '../../../core/spi/backend.ts'
import { escapeName } from '../../storage/open.ts'
import { getErrorReason, isDamaged, isLocked } from './errors.ts'

const FORMAT = 'v1'
const DATABASE_DIRECTORY_NAME = new RegExp(`^${FORMAT}-(\\d+)-(\\d+)-\\w{6}$`)

/** The binding's defaults add bloom filters, two write buffers, and a 32 MB block cache that includes the indexes. */
const TUNING: Options = {
  writeBufferSize: 8 << 20,
  tableBlockSize: 4096,
  maxBackgroundJobs: 2,
  maxFileOpeningThreads: 2,
}

/**
 * Opens the database of a previous run for `context.groups`, or creates one. Deletes the databases that it supersedes.
 */
export async function claimDatabase(directory: string, context: StoreContext): Promise<RocksDB> {
  const jobDirectory = join(directory, escapeName(context.namespace))
  const [first, last] = [context.groups[0]!, context.groups.at(-1)!]
  const ownPrefix = `${FORMAT}-${first}-${last}-`
  await mkdir(jobDirectory, { recursive: true })

  let claimed: RocksDB | undefined
  for (const name of await readdir(jobDirectory)) {
    const range = DATABASE_DIRECTORY_NAME.exec(name)
    // Only the subtask that owns a database's first key group opens or deletes it, so subtasks do not race.
    if (!range || Number(range[1]) < first || Number(range[1]) > last) continue
    const found = await openExisting(join(jobDirectory, name), context)
    if (found && !claimed && name.startsWith(ownPrefix)) claimed = found
    else if (found) await destroyDatabase(found)
  }
  return claimed ?? openDatabase(await mkdtemp(join(jobDirectory, ownPrefix)))
}

export async function destroyDatabase(database: RocksDB): Promise<void> {
  // A damaged database may fail to close.
  await database.close().catch(() => {})
  await rm(database.path, { recursive: true, force: true })
}

/**
 * Returns undefined if the database was corrupt, or is locked, as by a predecessor that has not yet detected that it is
 * fenced.
 */
async function openExisting(path: string, { log }: StoreContext): Promise<RocksDB | undefined> {
  try {
    return await openDatabase(path)
  } catch (error) {
    if (isLocked(error)) return undefined
    if (!isDamaged(error)) throw error
    log.warn({ path }, `Discarding a RocksDB database, to rebuild it from the checkpoint: ${getErrorReason(error)}`)
    await rm(path, { recursive: true, force: true })
    return undefined
  }
}

async function openDatabase(path: string): Promise<RocksDB> {
  const database = new RocksDB(path, TUNING)
  await database.ready()
  return database
}
