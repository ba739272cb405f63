import { inspect } from 'node:util'
import { mapState, valueState } from '../../core/api/state-descriptors.ts'
import type { TopNDescription } from '../../core/graph/table-node.ts'
import type { Key } from '../../core/spi/state.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { Copier } from '../../state/codec/index.ts'
import type { RawMap, RawValue } from '../../state/handles/raw-handles.ts'
import type { KeyedState } from '../../state/keyed/keyed-state.ts'
import { undoLog } from '../../state/undo/undo-log.ts'
import type { OperatorDefinition } from '../operators/definition.ts'
import type { GroupChange } from './changes.ts'
import { GROUP_REJECTION_POLICY } from './rejected-changes.ts'
import { defineResultTable, type ResultTable } from './result-table.ts'
import { decodeRowKey } from './row-keys.ts'

type Score = number | bigint
type Member = readonly [score: Score, value: unknown]
type Candidate = readonly [score: Score, rowKey: Key]

/** The index of a row that is not a candidate. */
const UNRANKED = Infinity

export function defineTopN(description: TopNDescription): OperatorDefinition {
  return defineResultTable(
    description,
    { members: mapState(), candidates: valueState() },
    (table, { keyedState }) => {
      const topN = new TopN(description, table, keyedState!)
      return [(change: GroupChange) => topN.processChange(change)]
    },
    GROUP_REJECTION_POLICY,
  )
}

/**
 * Keeps all rows of a group, since any may move up, and a sorted list of the best ones: the candidates. The rows are
 * scanned only when fewer than `limit` candidates remain. For n rows there are about √n spare candidates, so a change
 * costs O(√n) at worst, amortized.
 */
class TopN {
  private readonly members: RawMap<Key, Member>
  private readonly candidates: RawValue<Candidate[]>
  private readonly copier = new Copier()

  constructor(
    private readonly description: TopNDescription,
    private readonly table: ResultTable,
    keyedState: KeyedState,
  ) {
    this.members = keyedState.createRawMap('members')
    this.candidates = keyedState.createRawValue('candidates')
  }

  processChange({ rowKey, value }: GroupChange): void {
    const { members } = this
    const { limit } = this.description
    let candidates = this.candidates.value() ?? []
    const removedIndex = this.removeRow(candidates, rowKey)
    const changedIndex = Math.min(removedIndex, value === null ? UNRANKED : this.addRow(candidates, rowKey, value))
    if (changedIndex === UNRANKED) return
    if (candidates.length < Math.min(limit, members.size)) candidates = this.selectCandidates()
    if (candidates.length === 0) this.candidates.clear()
    else this.candidates.update(candidates)
    if (changedIndex >= limit) return
    const values = candidates.slice(0, limit).map(([, key]) => members.get(key)![1])
    this.table.update(values.length === 0 ? null : values)
  }

  private get maxCandidateCount(): number {
    return 2 * this.description.limit + Math.ceil(Math.sqrt(this.members.size))
  }

  /** Returns the index that the row had among `candidates`. */
  private removeRow(candidates: Candidate[], rowKey: Key): number {
    const member = this.members.get(rowKey)
    if (member === undefined) return UNRANKED
    this.members.remove(rowKey)
    const index = searchCandidates(candidates, [member[0], rowKey])
    if (index === candidates.length) return UNRANKED
    removeCandidate(candidates, index)
    return index
  }

  /** Returns the index of the row among `candidates`. */
  private addRow(candidates: Candidate[], rowKey: Key, value: unknown): number {
    const candidate: Candidate = [this.getScore(value, rowKey), rowKey]
    const areAllCandidates = candidates.length === this.members.size
    this.members.put(rowKey, [candidate[0], value])
    const index = searchCandidates(candidates, candidate)
    const { maxCandidateCount } = this
    // After the last candidate, a better row may exist among the other members.
    if (index >= maxCandidateCount || (index === candidates.length && !areAllCandidates)) return UNRANKED
    insertCandidate(candidates, index, candidate)
    if (candidates.length > maxCandidateCount) removeCandidate(candidates, candidates.length - 1)
    return index
  }

  private selectCandidates(): Candidate[] {
    const { members, maxCandidateCount } = this
    let candidates: Candidate[] = []
    let worst: Candidate | undefined
    for (const rowKey of members.keys()) {
      const candidate: Candidate = [members.get(rowKey)![0], rowKey]
      if (worst !== undefined && compareCandidates(candidate, worst) > 0) continue
      if (candidates.push(candidate) < 2 * maxCandidateCount) continue
      candidates = candidates.sort(compareCandidates).slice(0, maxCandidateCount)
      worst = candidates.at(-1)
    }
    return candidates.sort(compareCandidates).slice(0, maxCandidateCount)
  }

  private getScore(value: unknown, rowKey: Key): Score {
    const score = this.description.score(this.copier.copy(value), decodeRowKey(rowKey))
    if (typeof score === 'bigint' || (typeof score === 'number' && !Number.isNaN(score))) return score
    const found = inspect(score, { depth: 0, maxStringLength: 40 })
    throw new MillraceError('BAD_RECORD', `score must return a number or a bigint, not ${found}`)
  }
}

function insertCandidate(candidates: Candidate[], index: number, candidate: Candidate): void {
  candidates.splice(index, 0, candidate)
  if (undoLog.isActive) undoLog.add(removeCandidate, candidates, index, undefined)
}

function removeCandidate(candidates: Candidate[], index: number): void {
  const [candidate] = candidates.splice(index, 1)
  if (undoLog.isActive) undoLog.add(insertCandidate, candidates, index, candidate!)
}

/** Returns the index of the first candidate that does not rank before `candidate`. */
function searchCandidates(candidates: readonly Candidate[], candidate: Candidate): number {
  let low = 0
  for (let high = candidates.length; low < high;) {
    const middle = (low + high) >> 1
    if (compareCandidates(candidates[middle]!, candidate) < 0) low = middle + 1
    else high = middle
  }
  return low
}

/** Orders by descending score, then by the key's type, then by ascending key. */
function compareCandidates([scoreA, keyA]: Candidate, [scoreB, keyB]: Candidate): number {
  if (scoreA > scoreB) return -1
  if (scoreA < scoreB) return 1
  if (typeof keyA !== typeof keyB) return typeof keyA < typeof keyB ? -1 : 1
  return keyA < keyB ? -1 : keyA > keyB ? 1 : 0
}
