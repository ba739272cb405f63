const MAX_BLOCK_LENGTH = 256

/** A sorted set of numbers, split into blocks so that an insertion or deletion shifts few elements. */
export class SortedTimes {
  size = 0
  /** No block is empty. */
  private readonly blocks: number[][] = []

  /** Returns whether the time is new. */
  add(time: number): boolean {
    const index = this.findBlock(time)
    const block = this.blocks[index]
    if (block === undefined) this.blocks.push([time])
    else if (time > block[block.length - 1]!) block.push(time)
    else {
      const position = findPosition(block, time)
      if (block[position] === time) return false
      block.splice(position, 0, time)
    }
    if (block && block.length > MAX_BLOCK_LENGTH) this.blocks.splice(index + 1, 0, block.splice(MAX_BLOCK_LENGTH / 2))
    this.size++
    return true
  }

  delete(time: number): boolean {
    const index = this.findBlock(time)
    const block = this.blocks[index]
    if (block === undefined) return false
    const position = findPosition(block, time)
    if (block[position] !== time) return false
    if (block.length === 1) this.blocks.splice(index, 1)
    else block.splice(position, 1)
    this.size--
    return true
  }

  /** Removes and returns the earliest time, or returns Infinity if the set is empty. */
  shift(): number {
    const block = this.blocks[0]
    if (block === undefined) return Infinity
    if (block.length === 1) this.blocks.shift()
    this.size--
    return block.shift()!
  }

  toArray(): number[] {
    const times: number[] = []
    for (const block of this.blocks) times.push(...block)
    return times
  }

  /** Returns the index of the last block that starts at or before `time`, or 0. */
  private findBlock(time: number): number {
    let low = 0
    for (let high = this.blocks.length - 1; low < high;) {
      const middle = (low + high + 1) >> 1
      if (this.blocks[middle]![0]! <= time) low = middle
      else high = middle - 1
    }
    return low
  }
}

function findPosition(block: number[], time: number): number {
  let low = 0
  for (let high = block.length; low < high;) {
    const middle = (low + high) >> 1
    if (block[middle]! < time) low = middle + 1
    else high = middle
  }
  return low
}
