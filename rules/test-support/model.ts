import { isDeepStrictEqual } from 'node:util'
import { parseRule } from 'millrace/rules'

// A brute-force model of docs/alert-rules.md. It visits every millisecond and recomputes each window from its records.
// It takes only `ruleVersion` from the library.

/** The expressions that the model knows. A result of undefined is a failure. */
export const CONDITIONS = {
  'vc >= 2': ({ vc }) => (vc === undefined ? undefined : vc >= 2),
  'vc % 2 == 0 || site == "north"': ({ vc, site }) => site === 'north' || (vc === undefined ? undefined : vc % 2 === 0),
  '!has(vc) || vc < 7': ({ vc }) => vc === undefined || vc < 7,
}
export const VALUES = {
  vc: ({ vc }) => vc,
  'vc * 2 - 4.5': ({ vc }) => (vc === undefined ? undefined : vc * 2 - 4.5),
}

const OPERATORS = { '>': (a, b) => a > b, '>=': (a, b) => a >= b, '<': (a, b) => a < b, '<=': (a, b) => a <= b }
const sum = (values) => values.reduce((a, b) => a + b, 0)
const AGGREGATES = {
  count: (values) => values.length,
  sum,
  avg: (values) => (values.length > 0 ? sum(values) / values.length : null),
  min: (values) => (values.length > 0 ? Math.min(...values) : null),
  max: (values) => (values.length > 0 ? Math.max(...values) : null),
}

function passesFilter({ match = {}, where }, record) {
  const isMatch = Object.entries(match).every(([field, values]) => [values].flat().includes(record[field]))
  return isMatch && (where === undefined || CONDITIONS[where](record) === true)
}

const hasGroup = (rule, record) => rule.groupBy.every((field) => record[field] !== undefined)
const hasValue = (rule, record) => rule.value === undefined || VALUES[rule.value](record) !== undefined
const isOrdered = (rule) => !rule.threshold || rule.window !== undefined || (rule.for ?? 0) > 0
const getStructure = (rule) => ({ ...rule, threshold: 0, for: 0, labels: 0 })

class GroupModel {
  status = 'inactive'
  since = 0
  value = null
  /** The timestamp of its newest record that was evaluated on arrival. */
  newestTimestamp = -Infinity
  waiting = []
  window = []
  partialMatches = []
  recordCount = 0

  constructor(
    readonly owner,
    readonly group,
  ) {}

  get rule() {
    return this.owner.rule
  }

  emit(status, time, reason?) {
    const { ruleId, rule, version, alerts } = this.owner
    const { group, value } = this
    const labels = rule.labels ?? {}
    alerts.push({ ruleId, ruleVersion: version, status, group, time, value, labels, ...(reason && { reason }) })
  }

  clear(time, reason) {
    if (this.status === 'firing') this.emit('resolved', time, reason)
    Object.assign(this, { status: 'inactive', window: [], partialMatches: [] })
  }

  evaluate(time) {
    const { threshold, aggregate } = this.rule
    if (aggregate) this.value = AGGREGATES[aggregate](this.window.map(({ value }) => value))
    const breaches = (limit) => this.value !== null && OPERATORS[threshold.operator](this.value, limit)
    if (this.status === 'firing') {
      if (!breaches(threshold.resolveValue ?? threshold.value)) {
        this.status = 'inactive'
        this.emit('resolved', time)
      }
    } else if (!breaches(threshold.value)) this.status = 'inactive'
    else if (this.status === 'inactive') Object.assign(this, { status: 'pending', since: time })
  }

  checkDeadline(time) {
    if (this.status !== 'pending' || time - this.since < (this.rule.absentFor ?? this.rule.for ?? 0)) return
    this.status = 'firing'
    this.emit('firing', time)
  }

  enter(time, { record, isOverridden }) {
    const { rule } = this
    if (isOverridden) return this.clear(time, 'overridden')
    if (rule.sequence) return this.advanceSequences(time, record)
    if (rule.absentFor) {
      if (this.status === 'firing') this.emit('resolved', time)
      return Object.assign(this, { status: 'pending', since: time })
    }
    this.value = rule.value === undefined ? 0 : VALUES[rule.value](record)
    if (rule.window) {
      const resolution = rule.resolution ?? Math.ceil(rule.window / 60)
      this.window.push({ value: this.value, end: Math.floor(time / resolution) * resolution + rule.window })
    }
    this.evaluate(time)
  }

  enterNow(time, entry) {
    this.newestTimestamp = Math.max(this.newestTimestamp, time)
    this.enter(time, entry)
    this.checkDeadline(time)
  }

  advanceSequences(time, record) {
    const { sequence } = this.rule
    const index = ++this.recordCount
    this.partialMatches.push({ start: time, firstIndex: index, step: 0 })
    this.partialMatches = this.partialMatches.filter((partial) => {
      if (!passesFilter(sequence[partial.step], record)) return partial.step > 0
      partial.lastIndex = index
      return !sequence[partial.step++].absent
    })
    const complete = this.partialMatches.find(({ step }) => step === sequence.length)
    if (complete) this.emitMatch(time, complete)
  }

  emitMatch(time, { lastIndex }) {
    this.emit('firing', time)
    this.partialMatches = this.partialMatches.filter(({ firstIndex }) => firstIndex > lastIndex)
  }

  runInstant(time) {
    while (this.partialMatches.length > 0 && time - this.partialMatches[0].start >= this.rule.within) {
      const partial = this.partialMatches.shift()
      if (this.rule.sequence[partial.step].absent) this.emitMatch(time, partial)
    }
    const hasLeaving = this.window.some(({ end }) => end === time)
    this.window = this.window.filter(({ end }) => end !== time)
    if (hasLeaving) this.value = AGGREGATES[this.rule.aggregate](this.window.map(({ value }) => value))
    const entering = this.waiting.filter((entry) => entry.time === time)
    this.waiting = this.waiting.filter((entry) => entry.time !== time)
    for (const entry of entering) this.enter(time, entry)
    if (hasLeaving && entering.length === 0) this.evaluate(time)
    this.checkDeadline(time)
  }

  reevaluate(time) {
    if (this.status !== 'inactive' || this.window.length > 0) {
      this.evaluate(time)
      this.checkDeadline(time)
    }
    if (isOrdered(this.rule)) return
    for (const entry of this.waiting.splice(0).sort((a, b) => a.time - b.time)) this.enterNow(entry.time, entry)
  }

  get isEmpty() {
    return this.status === 'inactive' && this.window.length + this.waiting.length + this.partialMatches.length === 0
  }
}

export class RulesModel {
  readonly alerts = []
  readonly lateRecords = []
  private readonly rules = new Map()
  private watermark = -Infinity
  private newestTimestamp = -Infinity

  constructor(private readonly maxOutOfOrderness: number) {}

  setRule(ruleId, rule) {
    const version = rule && parseRule(rule).version
    const existing = this.rules.get(ruleId)
    const isKept = rule && existing && isDeepStrictEqual(getStructure(rule), getStructure(existing.rule))
    if (isKept) Object.assign(existing, { rule, version })
    for (const group of existing?.groups.values() ?? []) {
      const time = Math.max(this.watermark, group.newestTimestamp)
      if (!isKept) group.clear(time, rule ? 'rule-changed' : 'rule-deleted')
      else if (rule.threshold) group.reevaluate(time)
    }
    if (!rule) this.rules.delete(ruleId)
    else if (!isKept) this.rules.set(ruleId, { ruleId, rule, version, groups: new Map(), alerts: this.alerts })
    this.removeEmptyGroups()
  }

  addRecord(record) {
    const selected = [...this.rules.values()].filter(({ rule }) => passesFilter(rule, record) && hasGroup(rule, record))
    let isLate = false
    for (const owner of selected) {
      const { rule, ruleId, groups } = owner
      const isOverridden = selected.some((other) => other.rule.overrides === ruleId && hasValue(other.rule, record))
      const matchesStep = rule.sequence?.some((step) => passesFilter(step, record)) ?? true
      if (!isOverridden && !(hasValue(rule, record) && matchesStep)) continue
      const values = Object.fromEntries(rule.groupBy.map((field) => [field, record[field]]))
      const group = groups.getOrInsert(JSON.stringify(values), new GroupModel(owner, values))
      if (!isOrdered(rule)) group.enterNow(record.ts, { record, isOverridden })
      else if (record.ts <= this.watermark) isLate = true
      else group.waiting.push({ record, isOverridden, time: Math.max(record.ts, group.newestTimestamp) })
    }
    if (isLate) this.lateRecords.push(record)
    this.newestTimestamp = Math.max(this.newestTimestamp, record.ts)
    this.advanceTo(record.ts - this.maxOutOfOrderness - 1)
  }

  finish() {
    this.advanceTo(this.newestTimestamp)
  }

  private advanceTo(watermark) {
    if (this.watermark === -Infinity) this.watermark = watermark
    while (this.watermark < watermark) {
      this.watermark++
      for (const { groups } of this.rules.values())
        for (const group of groups.values()) group.runInstant(this.watermark)
    }
    this.removeEmptyGroups()
  }

  private removeEmptyGroups() {
    for (const { groups } of this.rules.values())
      for (const [key, group] of groups) if (group.isEmpty) groups.delete(key)
  }
}
