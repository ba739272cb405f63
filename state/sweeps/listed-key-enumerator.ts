import type { Key } from '../../core/spi/state.ts'
import { type KeyPage, KeyPageBuilder } from './key-page.ts'

/** As `KeyEnumerator`, for keys that are known in advance. It reads neither the cache nor the store. */
export class ListedKeyEnumerator {
  constructor(private readonly keysByGroup: ReadonlyMap<number, readonly Key[]>) {}

  loadPage(group: number, startRank: number): Promise<KeyPage> {
    const builder = new KeyPageBuilder(startRank)
    for (const key of this.keysByGroup.get(group) ?? []) builder.add(key)
    return Promise.resolve(builder.build())
  }

  close(): void {}
}
