import { crc32 } from '@node-rs/crc32'
import { type Compression, COMPRESSORS } from './compression.ts'
import { createDamageError, createVersionError, type StorageLocation } from './location.ts'

// Every file is a preamble (magic, version, header length, checksum), a JSON header, then its sections. The preamble is
// the same in all versions, so that corruption can be distinguished from a newer format.

export const FORMAT_VERSION = 3

const MAGIC = 'MLRC'
const VERSION_OFFSET = 4
const HEADER_LENGTH_OFFSET = 8
const CHECKSUM_OFFSET = 12
const PREAMBLE_BYTES = 16

export interface SectionInput {
  /** The key group, or for operator state `KEY_GROUPS` plus the part's index in the manifest. */
  readonly key: number
  /** The id of the last checkpoint that changed the section's contents. */
  readonly changedAt: number
  readonly bytes: Uint8Array
}

export interface Section {
  readonly key: number
  readonly changedAt: number
  readonly offset: number
  readonly length: number
  readonly checksum: number
}

export interface FileHeader {
  readonly compression: Compression
  readonly content: unknown
  readonly sections: readonly Section[]
}

interface StoredHeader extends Omit<FileHeader, 'sections'> {
  readonly sections: readonly (readonly [key: number, changedAt: number, length: number, checksum: number])[]
}

export function encodeFile(...contents: Parameters<typeof encodeFileParts>): Buffer {
  return Buffer.concat(encodeFileParts(...contents))
}

/** The parts may share memory with `inputs`. */
export function encodeFileParts(
  content: unknown,
  inputs: readonly SectionInput[] = [],
  compression: Compression = 'none',
): Uint8Array[] {
  const compressor = COMPRESSORS[compression]
  const bodies = inputs.map(({ bytes }) => compressor.compress(bytes))
  const sections = inputs.map(
    ({ key, changedAt }, index) => [key, changedAt, bodies[index]!.length, crc32(bodies[index]!)] as const,
  )
  const header = Buffer.from(JSON.stringify({ compression, content, sections } satisfies StoredHeader))
  const preamble = Buffer.alloc(PREAMBLE_BYTES)
  preamble.write(MAGIC, 'latin1')
  preamble.writeUInt32LE(FORMAT_VERSION, VERSION_OFFSET)
  preamble.writeUInt32LE(header.length, HEADER_LENGTH_OFFSET)
  preamble.writeUInt32LE(computeHeaderChecksum(preamble, header), CHECKSUM_OFFSET)
  return [preamble, header, ...bodies]
}

/** Returns the offset at which the header ends, given the first bytes of a file in `start`. */
export function getHeaderEnd(start: Buffer, directory: StorageLocation, name: string): number {
  if (start.length < PREAMBLE_BYTES) throw createDamageError(directory, name, 'is truncated')
  if (start.toString('latin1', 0, VERSION_OFFSET) !== MAGIC)
    throw createDamageError(directory, name, 'is not a Millrace checkpoint file')
  return PREAMBLE_BYTES + start.readUInt32LE(HEADER_LENGTH_OFFSET)
}

export function decodeHeader(start: Buffer, directory: StorageLocation, name: string): FileHeader {
  let end = getHeaderEnd(start, directory, name)
  if (start.length < end) throw createDamageError(directory, name, 'is truncated')
  const json = start.subarray(PREAMBLE_BYTES, end)
  if (computeHeaderChecksum(start, json) !== start.readUInt32LE(CHECKSUM_OFFSET))
    throw createDamageError(directory, name, 'fails its checksum')
  const version = start.readUInt32LE(VERSION_OFFSET)
  if (version > FORMAT_VERSION) throw createVersionError(`The file ${name} in ${directory.location}`, version)
  const header = JSON.parse(json.toString()) as StoredHeader
  const sections = header.sections.map(([key, changedAt, length, checksum]) => {
    end += length
    return { key, changedAt, offset: end - length, length, checksum }
  })
  return { ...header, sections }
}

export function checkSection(bytes: Buffer, section: Section, directory: StorageLocation, name: string): void {
  if (bytes.length < section.length) throw createDamageError(directory, name, 'is truncated')
  if (crc32(bytes) !== section.checksum)
    throw createDamageError(directory, name, `fails its checksum at byte ${section.offset}`)
}

function computeHeaderChecksum(preamble: Buffer, header: Buffer): number {
  return crc32(header, crc32(preamble.subarray(0, CHECKSUM_OFFSET)))
}
