/** Items that were added within one microtask of each other, and share a timer. */
export interface TimeoutGroup<Item> {
  readonly items: (Item | undefined)[]
  activeCount: number
  timer: NodeJS.Timeout | undefined
}

/** What `SharedTimeouts` keeps in each item, so that it allocates nothing for it. */
export interface TimeoutNode<Item> {
  timeoutGroup: TimeoutGroup<Item> | undefined
  timeoutIndex: number
}

/** Calls `onTimeout` for each item that is not removed within `timeoutMs`. A timer per item would cost more than a fast call. */
export class SharedTimeouts<Item extends TimeoutNode<Item>> {
  private openGroup: TimeoutGroup<Item> | undefined = undefined

  constructor(
    private readonly timeoutMs: number,
    private readonly onTimeout: (item: Item) => void,
  ) {}

  add(item: Item): void {
    const group = (item.timeoutGroup = this.openGroup ?? this.createGroup())
    item.timeoutIndex = group.items.push(item) - 1
    group.activeCount++
  }

  /** Does nothing if `item` has no timeout. */
  remove(item: Item): void {
    const group = item.timeoutGroup
    if (group === undefined) return
    item.timeoutGroup = group.items[item.timeoutIndex] = undefined
    if (--group.activeCount === 0) clearTimeout(group.timer)
  }

  private createGroup(): TimeoutGroup<Item> {
    const group: TimeoutGroup<Item> = { items: [], activeCount: 0, timer: undefined }
    // The timer starts after the last item is added, so that none times out early.
    void Promise.resolve().then(() => {
      this.openGroup = undefined
      if (group.activeCount > 0) group.timer = setTimeout(() => this.expireGroup(group), this.timeoutMs)
    })
    return (this.openGroup = group)
  }

  private expireGroup({ items }: TimeoutGroup<Item>): void {
    for (const item of items) {
      if (item === undefined) continue
      this.remove(item)
      this.onTimeout(item)
    }
  }
}
