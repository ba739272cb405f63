const INITIAL_CAPACITY = 64

/** A binary min-heap of values, ordered by time. */
export class TimeHeap<T> {
  /** The earliest time, or Infinity. */
  firstTime = Infinity
  private times = new Float64Array(INITIAL_CAPACITY)
  private values: T[] = []

  get first(): T | undefined {
    return this.values[0]
  }

  push(time: number, value: T): void {
    const { values } = this
    let position = values.length
    if (position === this.times.length) this.grow()
    const { times } = this
    values.push(value)
    for (
      let parent = (position - 1) >> 1;
      position > 0 && times[parent]! > time;
      position = parent, parent = (position - 1) >> 1
    ) {
      times[position] = times[parent]!
      values[position] = values[parent]!
    }
    this.setNode(position, time, value)
  }

  /** The heap must not be empty. */
  takeFirst(): T {
    const first = this.values[0]!
    const last = this.values.pop()!
    if (this.values.length > 0) this.replaceFirst(this.times[this.values.length]!, last)
    else this.firstTime = Infinity
    return first
  }

  replaceFirst(time: number, value: T): void {
    const { times, values } = this
    const { length } = values
    let position = 0
    for (let child = 1; child < length; position = child, child = 2 * position + 1) {
      if (child + 1 < length && times[child + 1]! < times[child]!) child++
      if (times[child]! >= time) break
      times[position] = times[child]!
      values[position] = values[child]!
    }
    this.setNode(position, time, value)
  }

  /** Visits all values, in no particular order. */
  forEach(visit: (time: number, value: T) => void): void {
    this.values.forEach((value, position) => visit(this.times[position]!, value))
  }

  clear(): void {
    if (this.times.length > INITIAL_CAPACITY) this.times = new Float64Array(INITIAL_CAPACITY)
    this.values = []
    this.firstTime = Infinity
  }

  private setNode(position: number, time: number, value: T): void {
    this.times[position] = time
    this.values[position] = value
    this.firstTime = this.times[0]!
  }

  private grow(): void {
    const grown = new Float64Array(this.times.length * 2)
    grown.set(this.times)
    this.times = grown
  }
}
