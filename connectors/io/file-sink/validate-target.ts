import { statSync } from 'node:fs'
import { access, appendFile, constants, mkdir } from 'node:fs/promises'
import { wrapFileError } from '../file-errors.ts'
import type { PartFiles } from './part-files.ts'
import { createOutputExistsError } from './publisher.ts'

/** Throws the errors that opening the sink would, without modifying the output or staged files of a running job. */
export async function validateTarget(target: string, files: PartFiles, mustBeEmpty: boolean): Promise<void> {
  const isSingleFile = target !== files.directory
  try {
    await mkdir(files.directory, { recursive: true })
    await access(files.directory, constants.W_OK)
    if (isSingleFile) await appendFile(target, '')
    if (!mustBeEmpty) return
    if (isSingleFile ? statSync(target).size > 0 : (await files.listPublished()).length > 0)
      throw createOutputExistsError(target)
  } catch (error) {
    throw wrapFileError('write', target, error)
  }
}
