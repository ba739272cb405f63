import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { syncDirectory } from '../../../core/util/files.ts'

/**
 * Identifies the output of one subtask between two checkpoints. It is stored in state, so its property names are fixed.
 */
export interface Part {
  /** Incremented at each start of the job, because checkpoint ids can repeat, as after restoring a savepoint. */
  run: number
  /** The checkpoint id, or `UNSEALED` until the barrier arrives. */
  checkpoint: number
  subtask: number
}

export const UNSEALED = 0

export function sortParts(parts: readonly Part[]): Part[] {
  return parts.toSorted((a, b) => a.run - b.run || a.checkpoint - b.checkpoint || a.subtask - b.subtask)
}

/** Names and lists the part files of one sink in a possibly shared directory. The names sort in write order. */
export class PartFiles {
  private readonly prefix: string

  constructor(
    readonly directory: string,
    owner: readonly string[],
  ) {
    this.prefix = owner.map((name) => `${escapeName(name)}.`).join('')
  }

  getPublishedPath({ run, checkpoint, subtask }: Part): string {
    return join(this.directory, `${this.prefix}${padNumber(run, 6)}-${padNumber(checkpoint, 10)}-${subtask}`)
  }

  getStagedPath({ run, checkpoint, subtask }: Part): string {
    return join(this.directory, `.${this.prefix}staged-${run}-${checkpoint}-${subtask}`)
  }

  listPublished(): Promise<Part[]> {
    return this.listParts(this.prefix)
  }

  listStaged(): Promise<Part[]> {
    return this.listParts(`.${this.prefix}staged-`)
  }

  sync(): Promise<void> {
    return syncDirectory(this.directory)
  }

  private async listParts(prefix: string): Promise<Part[]> {
    const parts = (await readdir(this.directory)).flatMap((name) => {
      const numbers = name.startsWith(prefix) && /^(\d+)-(\d+)-(\d+)$/.exec(name.slice(prefix.length))
      return numbers ? [{ run: Number(numbers[1]), checkpoint: Number(numbers[2]), subtask: Number(numbers[3]) }] : []
    })
    return sortParts(parts)
  }
}

function escapeName(name: string): string {
  return name.replaceAll(/[^\w-]/gu, (character) => Buffer.from(character).toString('hex').replaceAll(/../g, '%$&'))
}

function padNumber(value: number, digits: number): string {
  return String(value).padStart(digits, '0')
}
