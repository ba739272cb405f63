import { mkdtempDisposableSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, test } from '@jest/globals'
import { declareCapabilities } from '../../core/util/capabilities.ts'
import { openStorage } from '../storage/directory.ts'
import { FileReader } from './files/reader.ts'
import { FileWriter } from './files/writer.ts'
import { compactLayers } from './layers/compaction.ts'
import { readSections } from './layers/read.ts'
import { LayerWriter } from './layers/write.ts'
import { toEntries, toRows } from './test-support/rows.ts'

const GROUPS = Array.from({ length: 100 }, (_, group) => group)

/** Every third group is in the oldest layer only, so that its rows are not copied by a merge. */
function createEntries(group: number, layer: number) {
  if (layer > 1 && group % 3 === 0) return {}
  return { shared: `${group} ${layer}`.padEnd(50_000), [`own ${layer}`]: `${group}`.padEnd(20_000) }
}

test('a compaction that releases its buffers writes the newest rows', async () => {
  using temporary = mkdtempDisposableSync(join(tmpdir(), 'millrace-compaction-'))
  const directory = { storage: openStorage({ path: temporary.path }), location: temporary.path }
  const createWriter = (checkpointId: number) => new FileWriter(directory.storage, 'none', 1, checkpointId)
  const inputs = []
  for (const layer of [1, 2, 3]) {
    const writer = new LayerWriter(createWriter(layer))
    for (const group of GROUPS) await writer.add(group, layer, toRows(createEntries(group, layer)))
    inputs.push(...(await writer.finish()))
  }
  const releasingReader = new FileReader(directory, { keepsSpans: true })
  const { output } = await compactLayers({ inputs, isFull: true }, releasingReader, createWriter(3))
  const reader = new FileReader(directory)
  for (const group of GROUPS) {
    const [section] = await readSections(reader, output, group)
    expect(toEntries(section!.rows)).toEqual(
      Object.assign({}, ...[1, 2, 3].map((layer) => createEntries(group, layer))),
    )
  }
})

test('a compaction releases its inputs as it goes, even if most of their rows are deleted', async () => {
  using temporary = mkdtempDisposableSync(join(tmpdir(), 'millrace-compaction-'))
  const storage = openStorage({ path: temporary.path })
  const createWriter = (checkpointId: number) => new FileWriter(storage, 'none', 1, checkpointId)
  const inputs = []
  for (const layer of [1, 2]) {
    const large = layer === 1 ? 'x'.repeat(800_000) : null
    const writer = new LayerWriter(createWriter(layer))
    for (const group of GROUPS) {
      // The rows of group 0 are not copied by a merge.
      const entries = group > 0 ? { large, small: `${group}` } : layer === 1 && { small: '0'.padEnd(600_000) }
      await writer.add(group, layer, toRows(entries || {}))
    }
    inputs.push(...(await writer.finish()))
  }
  const readBuffers: Uint8Array[] = []
  let peakBytes = 0
  const read: typeof storage.read = async (name, range) => {
    const bytes = await storage.read(name, range)
    readBuffers.push(bytes!)
    const retainedBytes = readBuffers.reduce((sum, { length }) => sum + length, 0)
    peakBytes = Math.max(peakBytes, retainedBytes)
    return bytes
  }
  const directory = { storage: declareCapabilities({ ...storage, read }, { retainsNoBuffers: true }), location: '' }
  const releasingReader = new FileReader(directory, { keepsSpans: true })
  const { output } = await compactLayers({ inputs, isFull: true }, releasingReader, createWriter(2))
  expect(peakBytes).toBeLessThan(50_000_000)
  const reader = new FileReader(directory)
  for (const group of GROUPS) {
    const [section] = await readSections(reader, output, group)
    expect(toEntries(section!.rows).small!.trim()).toBe(`${group}`)
  }
})
