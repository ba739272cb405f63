import { appendFileSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { gzipSync } from 'node:zlib'
import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { z } from 'zod'
import { FormatNotReady } from '../../core/util/errors.ts'
import { json, text } from '../../core/formats/index.ts'
import { fileSource } from './file-source.ts'
import { createErrorMatcher, openSource, useTemporaryDirectories } from './test-support/harness.ts'

const createDirectory = useTemporaryDirectories()

function createFile(content) {
  const path = join(createDirectory(), 'input')
  writeFileSync(path, content)
  return path
}

const open = (path, options = {}, saved) => openSource(fileSource({ path, format: text(), ...options }), saved)
const readAll = async (...args) => (await open(...args)).readAll()

test.each([
  ['LF', 'a b\né\n'],
  ['CRLF', 'a b\r\né\r\n'],
  ['CR', 'a b\ré\r'],
  ['no final newline', 'a b\né'],
  ['byte order marks', '\ufeffa b\n\ufeffé\n'],
  ['blank lines', '\ufeff\n\na b\n \t\r\né\n\n'],
  ['stray spaces', '  a b \r\n é  '],
])('reads a file with %s', async (_, content) => {
  expect(await readAll(createFile(content))).toEqual(['a b', 'é'])
})

test('reads an empty file, and accepts a URL', async () => {
  expect(await readAll(pathToFileURL(createFile('')))).toEqual([])
})

test('keeps tabs, and keeps everything with trim off', async () => {
  const path = createFile('\ta\t\n\n b \n')
  expect(await readAll(path)).toEqual(['\ta\t', 'b'])
  expect(await readAll(path, { trim: false })).toEqual(['\ta\t', '', ' b '])
})

test.each([
  [/UTF-16/, Buffer.from('\ufeffa\n', 'utf16le')],
  [/UTF-16/, Buffer.from('ab\n', 'utf16le')],
  [/UTF-16/, Buffer.from('ab\n', 'utf16le').swap16()],
  [/UTF-32/, Buffer.from('fffe000061000000', 'hex')],
  [/gzip/, gzipSync('a\n')],
])('detects content that is not UTF-8 lines: %s', async (message, content) => {
  await expect(readAll(createFile(content))).rejects.toMatchObject(createErrorMatcher('CORRUPT_INPUT', message))
})

test('names the file and line of a bad record', async () => {
  await expect(readAll(createFile('1\n\n{bad\n'), { format: json() })).rejects.toMatchObject(
    createErrorMatcher('BAD_RECORD', /input, line 3: not valid JSON/),
  )
  await expect(readAll(createFile(Buffer.from('a\né\n', 'latin1')))).rejects.toMatchObject(
    createErrorMatcher('BAD_RECORD', /line 2: not valid UTF-8/),
  )
})

test('reports INVALID_JOB for an async schema', async () => {
  const format = json(z.number().refine(async () => true))
  await expect(readAll(createFile('1\n'), { format })).rejects.toMatchObject({ code: 'INVALID_JOB' })
})

test('reads a line longer than a chunk, and rejects one past the limit', async () => {
  const long = 'x'.repeat(700_000)
  const path = createFile(`a\n${long}\nb`)
  expect(await readAll(path, { maxLineBytes: long.length })).toEqual(['a', long, 'b'])
  await expect(readAll(path, { maxLineBytes: 1000 })).rejects.toMatchObject(
    createErrorMatcher('LIMIT_EXCEEDED', /line 2.*1000/),
  )
})

test('reports a missing file, a directory and invalid options', async () => {
  await expect(readAll(join(createDirectory(), 'no'))).rejects.toMatchObject(
    createErrorMatcher('NOT_FOUND', /no: it does not exist/),
  )
  await expect(readAll(createDirectory())).rejects.toMatchObject(createErrorMatcher('INVALID_OPTION', /is a directory/))
  expect(() => fileSource({ file: 'a', format: text() })).toThrow(/no option 'file'/)
  expect(() => fileSource({ path: 'a', format: json })).toThrow(/needs a format such as json\(\)/)
  expect(() => fileSource()).toThrow(/path must be/)
})

test('is read by the first subtask only', async () => {
  const source = fileSource({ path: createFile('a\n'), format: text() })
  expect(await (await openSource(source, undefined, { subtaskIndex: 1, parallelism: 2 })).readAll()).toEqual([])
})

test('has read its backlog only at the end, and emits nothing while paused', async () => {
  const file = await open(createFile('a\nb\n'))
  await file.read(1)
  file.partition.paused = true
  expect([file.reader.poll(10), file.reader.hasReadBacklog()]).toEqual(['waiting', false])
  file.partition.paused = false
  expect([await file.readAll(), file.reader.hasReadBacklog()]).toEqual([['a', 'b'], true])
})

test('waits for a format that is not ready', async () => {
  let isReady = false
  const decode = (...args) => {
    if (isReady) return text().decode(...args)
    throw new FormatNotReady(Promise.resolve().then(() => void (isReady = true)))
  }
  const file = await open(createFile('a\nb\n'), { format: { ...text(), decode } })
  expect([await file.readAll(), file.positions]).toEqual([
    ['a', 'b'],
    [1, 2],
  ])
})

test('emits every line once, with its number, across any restarts', async () => {
  const line = fc.constantFrom('', 'a', 'é', 'x'.repeat(100_000))
  const restartPoints = fc.array(fc.nat(4), { maxLength: 4 })
  const property = fc.asyncProperty(
    fc.array(line),
    fc.constantFrom('\n', '\r\n'),
    restartPoints,
    async (lines, end, counts) => {
      const path = createFile(lines.join(end))
      const received = []
      let saved
      for (const count of [...counts, Infinity]) {
        const file = await open(path, {}, saved)
        received.push(...(await file.read(count)).map((value, index) => [value, file.positions[index]]))
        saved = await file.checkpointAndStop()
      }
      expect(received).toEqual(lines.map((value, index) => [value, index + 1]).filter(([value]) => value !== ''))
    },
  )
  await fc.assert(property, { seed: 1, numRuns: 60 })
})

async function readThenStop(content) {
  const path = createFile(content)
  const file = await open(path)
  await file.read(2)
  return { path, saved: await file.checkpointAndStop() }
}

test('resumes with lines that were appended', async () => {
  const { path, saved } = await readThenStop('a\nb')
  appendFileSync(path, '\nc\n')
  expect(await readAll(path, {}, saved)).toEqual(['c'])
})

test.each([
  ['a\n', /it now has 2 bytes/],
  ['x\nb\nc\n', /replaced or edited/],
  ['a\nbc\n', /line has grown/],
])('fails to resume a file that became %j', async (content, message) => {
  const { path, saved } = await readThenStop('a\nb')
  writeFileSync(path, content)
  await expect(readAll(path, {}, saved)).rejects.toMatchObject(createErrorMatcher('INPUT_LOST', message))
})

test('detects a file that is truncated while it is read', async () => {
  const path = createFile(`${'x'.repeat(999)}\n`.repeat(3000))
  const file = await open(path)
  await file.read(1)
  truncateSync(path)
  await expect(file.readAll()).rejects.toMatchObject(createErrorMatcher('INPUT_LOST', /truncated/))
})
