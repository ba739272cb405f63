import { createHash } from 'node:crypto'

/** The same seed gives the same sequence. */
export class SeededRandom {
  private drawCount = 0

  constructor(private readonly seed: string) {}

  /** A whole number from `low` to `high`. */
  between(low: number, high: number): number {
    const bits = createHash('sha256')
      .update(`${this.seed} ${this.drawCount++}`)
      .digest()
      .readUInt32BE()
    return low + (bits % (high - low + 1))
  }

  oneIn(times: number): boolean {
    return this.between(1, times) === 1
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)]!
  }
}
