import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { FileIndex } from './file-index.ts'
import { encodeIndexRecord, IndexReplayer } from './index-replayer.ts'

const createChunkedContent = (chunkCount = 1) => ({
  partition: 0,
  size: 1,
  chunkBytes: 1,
  offsets: Array(chunkCount).fill(0),
})
const createReplayer = (startOffset) => new IndexReplayer('index', startOffset, () => {})
const normalizeIndex = (index) => {
  const { files, unreferenced } = index.createSnapshot()
  return { files: new Map(files), unreferenced: new Set(unreferenced) }
}

const nameArbitrary = fc.constantFrom('a/1', 'a/2', 'b/1')
const uploadIdArbitrary = fc.constantFrom('u1', 'u2', 'u3')
const operationArbitrary = fc.oneof(
  uploadIdArbitrary.map((id) => ({ type: 'upload', id, partition: 0, chunkCount: 1 })),
  fc
    .tuple(uploadIdArbitrary, nameArbitrary)
    .map(([id, name]) => ({ type: 'create', id, name, content: createChunkedContent() })),
  // Large enough that a snapshot has several parts.
  nameArbitrary.map((name) => ({ type: 'create', id: 'inline', name, content: 'A'.repeat(30_000) })),
  nameArbitrary.map((name) => ({ type: 'delete', id: 'delete', name })),
  fc.record({ type: fc.constantFrom('abandon', 'release'), id: fc.constant('collect'), uploadId: uploadIdArbitrary }),
)

test('a replay from a snapshot equals one from the beginning, however other records interleave with its parts', async () => {
  const operations = fc.array(operationArbitrary, { maxLength: 12 })
  const property = fc.property(operations, operations, fc.nat(), (before, after, seed) => {
    const log = []
    const complete = createReplayer(0)
    const append = (record) => {
      complete.addRecord(log.length, log.length, encodeIndexRecord(record))
      log.push(record)
    }
    before.forEach(append)
    const [incompletePart] = complete.createSnapshot('crashed')
    const parts = complete.createSnapshot('snapshot')
    append({ ...incompletePart, partCount: incompletePart.partCount + 1 })
    for (const [index, part] of parts.entries()) {
      if (after[index]) append(after[index])
      append(part)
    }
    after.slice(parts.length).forEach(append)

    const startOffset = seed % (before.length + 1)
    const trimmed = createReplayer(startOffset)
    for (const [offset, record] of log.entries()) trimmed.addRecord(offset, offset, encodeIndexRecord(record))
    expect(normalizeIndex(trimmed.index)).toEqual(normalizeIndex(complete.index))
  })
  await fc.assert(property, { seed: 16, numRuns: 100 })
})

test('the creation that lost a race stays invisible after the winner is deleted', () => {
  const index = new FileIndex()
  const statuses = ['winner', 'loser'].map(
    (id) => index.apply({ type: 'create', id, name: 'a/1', content: '' }, 0).status,
  )
  index.apply({ type: 'delete', id: 'delete', name: 'a/1' }, 0)
  expect([statuses, index.listFiles('a')]).toEqual([['created', 'exists'], []])
})

test('an abandoned upload cannot become a file, and a file cannot be abandoned', () => {
  const index = new FileIndex()
  const applyOperation = (operation) => index.apply(operation, 0)
  for (const id of ['slow', 'fast']) applyOperation({ type: 'upload', id, partition: 0, chunkCount: 1 })
  applyOperation({ type: 'create', id: 'fast', name: 'a/fast', content: createChunkedContent() })
  const garbage = ['slow', 'fast'].map(
    (uploadId) => applyOperation({ type: 'abandon', id: 'abandon', uploadId }).garbage?.id,
  )
  expect(garbage).toEqual(['slow', undefined])
  expect(applyOperation({ type: 'create', id: 'slow', name: 'a/slow', content: createChunkedContent() }).status).toBe(
    'abandoned',
  )
  expect(index.listFiles('a')).toEqual(['a/fast'])
})

test.each([
  ['{"version":2,"id":"x"}', 'CHECKPOINT_TOO_NEW'],
  ['not JSON', 'CHECKPOINT_DAMAGED'],
  ['null', 'CHECKPOINT_DAMAGED'],
])('the record %s gives %s with its offset', (value, code) => {
  expect(() => createReplayer(0).addRecord(7, 0, value)).toThrow(
    expect.objectContaining({ code, message: expect.stringContaining("offset 7 of the topic 'index'") }),
  )
})
