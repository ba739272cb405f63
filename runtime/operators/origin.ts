// An origin names the source partition of a record and the unit of its position, as in `readings-3, offset`. It is stored
// with in-flight records. If the dead-letter queue of another source has a partition of that name too, the origin also
// names the source: `readings-3 (source 'audit'), offset`.

const SOURCE_PATTERN = / \(source '(.*)'\)(?=, [^,]*$)/s

export function formatOrigin(partition: string, unit: string, sourceName?: string): string {
  return `${partition}${sourceName === undefined ? '' : ` (source '${sourceName}')`}, ${unit}`
}

export function getOriginSource(origin: string): string | undefined {
  return SOURCE_PATTERN.exec(origin)?.[1]
}

/** Returns the origin that all sources of the partition have in common. */
export function removeOriginSource(origin: string): string {
  return origin.replace(SOURCE_PATTERN, '')
}

export function getOriginPartition(origin: string): string {
  const plainOrigin = removeOriginSource(origin)
  return plainOrigin.slice(0, plainOrigin.lastIndexOf(', '))
}
