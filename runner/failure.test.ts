import { readFileSync } from 'node:fs'
import { expect, test } from '@jest/globals'
import { EXIT_CODES } from './failure.ts'

// The type of EXIT_CODES makes it hold every error code.
test('the manual gives every error code with its exit code, cause and remedy', () => {
  const page = readFileSync(new URL('../docs/errors.md', import.meta.url), 'utf8')
  const rows = page.matchAll(/^\| `([A-Z_]+)` +\| (\d) +\| \S[^|]+\| \S[^|]+\|$/gm)
  expect(Object.fromEntries(Array.from(rows, ([, code, exit]) => [code, Number(exit)]))).toEqual(EXIT_CODES)
})
