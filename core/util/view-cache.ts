/** Caches the `DataView` of the most recently used byte array. */
export class ViewCache {
  private bytes: Uint8Array | undefined
  private view!: DataView

  of(bytes: Uint8Array): DataView {
    if (bytes !== this.bytes) {
      this.bytes = bytes
      this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
    }
    return this.view
  }
}
