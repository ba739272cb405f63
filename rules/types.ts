import type { Duration } from '../core/util/duration.ts'

/** A value that a `match` can require of a field. */
export type MatchValue = string | number | bigint | boolean | null

/** Selects records by their fields. A record must satisfy both properties. */
export interface RecordFilter {
  /** Each field path must equal the value, or one of the list. */
  match?: Readonly<Record<string, MatchValue | readonly MatchValue[]>>
  /** A CEL condition over the record's fields. */
  where?: string
}

/** One step of a sequence. */
export interface SequenceStep extends RecordFilter {
  /** On the last step only: the sequence matches if no such record comes within `within`. */
  absent?: boolean
}

/** When a group's value starts and ends an alert. */
export interface Threshold {
  /** The value breaches if `value operator threshold` holds. */
  operator: '>' | '>=' | '<' | '<='
  /** An alert fires when this is breached. */
  value: number
  /** An alert resolves when this is no longer breached. Default: `value`. */
  resolveValue?: number
}

/** The function of a sliding window. */
export type Aggregate = 'count' | 'sum' | 'avg' | 'min' | 'max'

/** The labels of a rule and of its alerts. */
export type Labels = Readonly<Record<string, string | number | boolean>>

/**
 * An alert rule, as plain JSON. It has one of `threshold`, `absentFor` and `sequence`.
 *
 * @example
 * ```ts
 * const rule: Rule = {
 *   groupBy: ['id'],
 *   value: 'vc',
 *   aggregate: 'avg',
 *   window: '5m',
 *   threshold: { operator: '>', value: 30, resolveValue: 25 },
 * }
 * ```
 */
export interface Rule extends RecordFilter {
  /** Field paths. Each distinct tuple of values is a group, with an alert of its own. Default: `[]`, one group. */
  groupBy?: readonly string[]
  /** A CEL expression that gives a number. `count` needs none. */
  value?: string
  /** Requires `window`. Without them, a group's value is that of its last record. */
  aggregate?: Aggregate
  /** The length of the sliding window. */
  window?: Duration
  /** The width of the window's slices. Default: `window / 60`, rounded up to a millisecond. */
  resolution?: Duration
  /** The condition on the group's value. */
  threshold?: Threshold
  /** How long the threshold must stay breached before the alert fires. Default: 0. */
  for?: Duration
  /** Fires when a known group has had no record for this long. */
  absentFor?: Duration
  /** Fires when a group has records that match these steps in order. Requires `within`. */
  sequence?: readonly SequenceStep[]
  /** The time limit of a sequence, from its first record. */
  within?: Duration
  /** The id of a more general rule, which does not get the records that match this one. */
  overrides?: string
  /** Copied to each alert. */
  labels?: Labels
}

/** A record of the rules stream, such as `kafkaRecordSource` emits. */
export interface RuleRecord {
  /** The rule's id. */
  readonly key: string | null
  /** A `Rule`, or `null` to delete the rule. Anything else is reported as invalid. */
  readonly value: unknown
}

/** An alert that has fired and has not been resolved. */
export interface OpenAlert {
  /** The rule's id. */
  ruleId: string
  /** A hash of the rule's content. That of a sequence starts with `seq-`. */
  ruleVersion: string
  /** The group's values by field path, such as `{ id: 'ws1' }`. */
  group: Record<string, unknown>
  /** The event time of the transition, in epoch milliseconds. */
  time: number
  /** The group's value, or `null` if it has none. */
  value: number | null
  /** The rule's labels. */
  labels: Labels
}

/** A transition of one group under one rule. */
export interface Alert extends OpenAlert {
  /** A match of a sequence is `firing`, and is never resolved. */
  status: 'firing' | 'resolved'
  /** Present if the alert was resolved by something other than the group's value. */
  reason?: 'overridden' | 'rule-changed' | 'rule-deleted'
}

/** The report of a rule that was not applied. */
export interface InvalidRule {
  /** `null` if the record had no key. */
  ruleId: string | null
  /** The path of the invalid field, such as `threshold.operator`. `rule` and `key` stand for the value and its key. */
  field: string
  /** What is wrong with the field. */
  reason: string
}
