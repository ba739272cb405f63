import { MillraceError } from '../../../core/util/errors.ts'
import { type DataFile, parseFileName } from '../files/names.ts'
import { createVersionError } from '../files/location.ts'
import type { Heartbeat } from '../manifest.ts'

const MARKER_VERSION = 1

/** Returns the marker whose presence in a commit log commits the manifest in `file`. */
export function createMarker(file: string, heartbeat?: Heartbeat): string {
  return JSON.stringify({ version: MARKER_VERSION, file, heartbeat })
}

export function parseMarker(marker: string): DataFile & { readonly heartbeat?: Heartbeat } {
  const { version, file, heartbeat } = parseJson(marker) ?? {}
  if (typeof version === 'number' && version > MARKER_VERSION)
    throw createVersionError("The job's commit marker", version)
  const named = parseFileName(String(file))
  if (named) return { ...named, heartbeat }
  throw new MillraceError(
    'CHECKPOINT_DAMAGED',
    "The job's newest commit marker was not written by Millrace. Let nothing else write where the markers are kept, " +
      'and start from a savepoint with --from-savepoint',
  )
}

function parseJson(text: string): { version?: unknown; file?: unknown; heartbeat?: Heartbeat } | null {
  try {
    return JSON.parse(text) as object | null
  } catch {
    return null
  }
}
