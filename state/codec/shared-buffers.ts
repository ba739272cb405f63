import { type Binary, asBuffer } from './binary.ts'
import { getObjectKind } from './storable.ts'

/** Finds the memory that several typed arrays or buffers within one value share. Traverses the value lazily. */
export class SharedBuffers {
  private root: unknown = undefined
  private copies: Map<ArrayBufferLike, ArrayBuffer> | undefined = undefined

  /** Sets the value to inspect. Undefined releases the previous one. */
  reset(root: unknown): void {
    this.root = root
    this.copies = undefined
  }

  /** Returns a cached copy of the `ArrayBuffer` of `binary`, if two parts of the value overlap in it. */
  getCopy(binary: Binary): ArrayBuffer | undefined {
    this.copies ??= copyOverlappingBuffers(this.root)
    return this.copies.get(ArrayBuffer.isView(binary) ? binary.buffer : binary)
  }
}

function copyOverlappingBuffers(root: unknown): Map<ArrayBufferLike, ArrayBuffer> {
  const copies = new Map<ArrayBufferLike, ArrayBuffer>()
  for (const [buffer, views] of Map.groupBy(findBinaries(root).map(asBuffer), (view) => view.buffer)) {
    views.sort((a, b) => a.byteOffset - b.byteOffset)
    if (!views.some((view, index) => view.byteOffset + view.length > (views[index + 1]?.byteOffset ?? Infinity)))
      continue
    // Copies only the viewed ranges: the rest of a pooled buffer contains unrelated data.
    const copy = new Uint8Array(buffer.byteLength)
    for (const view of views) copy.set(view, view.byteOffset)
    copies.set(buffer, copy.buffer)
  }
  return copies
}

function findBinaries(root: unknown): Binary[] {
  const binaries: Binary[] = []
  const objects = new Set([root as object])
  for (const object of objects) {
    const kind = getObjectKind(object)
    if (kind === 'binary') binaries.push(object as Binary)
    if (kind === 'binary' || kind === undefined) continue
    const children =
      kind === 'Map' || kind === 'Set' ? [...(object as Set<unknown>).entries()].flat() : Object.values(object)
    for (const child of children) if (typeof child === 'object' && child !== null) objects.add(child)
  }
  return binaries
}
