const CONVERT_HINT = 'Save it as UTF-8'
const DECOMPRESS_HINT = 'Decompress it first'

/** Patterns for the first four bytes of a file, in hexadecimal. */
const SIGNATURES: [pattern: RegExp, kind: string, fix: string][] = [
  [/^(fffe0000|0000feff|..000000|000000..)/, 'UTF-32 text', CONVERT_HINT],
  [/^(fffe|feff|..00|00)/, 'UTF-16 text', CONVERT_HINT],
  [/^1f8b/, 'compressed with gzip', DECOMPRESS_HINT],
  [/^28b52ffd/, 'compressed with zstd', DECOMPRESS_HINT],
  [/^504b0304/, 'a zip archive or a spreadsheet', 'Extract or export it first'],
]

/** Returns the file type and a fix if the signature in `head` shows that the file is not UTF-8 text. */
export function describeUnsupportedContent(head: Buffer): string | undefined {
  const hex = head.toString('hex', 0, 4)
  const match = SIGNATURES.find(([pattern]) => pattern.test(hex))
  return match && `${match[1]}. ${match[2]}`
}
