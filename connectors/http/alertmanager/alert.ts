import { hash } from 'node:crypto'
import { inspect } from 'node:util'
import { stringifyJson } from '../../../core/formats/json/stringify.ts'
import { createUnwritableError } from '../../../core/formats/unwritable.ts'

/** The prefix of the `ruleVersion` of a sequence rule, whose alerts are never resolved. */
const SEQUENCE_VERSION_PREFIX = 'seq-'

/** A change of an alert's status. The alerts of `evaluateRules` have this form. */
export interface AlertmanagerAlert {
  readonly status: 'firing' | 'resolved'
  /** Becomes the label `alertname`. With `group` it identifies the alert. Without it, the labels do. */
  readonly ruleId?: string
  /** Each field becomes a label. */
  readonly group?: Readonly<Record<string, unknown>>
  /** Further labels, by which Alertmanager routes the alert. */
  readonly labels?: Readonly<Record<string, unknown>>
  /** Text for notifications. */
  readonly annotations?: Readonly<Record<string, unknown>>
  /** The time of the change, in epoch milliseconds. Default: the time of writing. */
  readonly time?: number
  /** Becomes an annotation. */
  readonly value?: unknown
  /** Becomes an annotation. */
  readonly reason?: string
  /** Becomes an annotation. */
  readonly ruleVersion?: string
}

/** An alert as it is staged and saved. Its times are epoch milliseconds. */
export interface Notice {
  readonly labels: Readonly<Record<string, string>>
  readonly annotations: Readonly<Record<string, string>>
  readonly startsAt: number
  /** Absent while the alert fires. */
  readonly endsAt?: number
}

/** Returns what identifies an alert from its firing to its resolution. It accepts any value, and never throws. */
export function getAlertId(alert: AlertmanagerAlert): string {
  const { ruleId, group, labels } = alert ?? {}
  const fields = Object.entries((ruleId === undefined ? labels : group) ?? {}).sort(([a], [b]) => (a < b ? -1 : 1))
  // The id is stored, so the usual values do not depend on the output of `inspect`.
  const texts = fields.map(([name, value]) =>
    typeof value === 'object' && value !== null
      ? [name, 'object', inspect(value, { depth: null, maxStringLength: null, breakLength: Infinity, sorted: true })]
      : [name, typeof value, String(value as string)],
  )
  return hash('sha256', JSON.stringify([String(ruleId), texts]), 'base64url').slice(0, 22)
}

/** Whether the alert reports a single event, and so must not be kept alive. */
export function isEvent({ ruleVersion }: AlertmanagerAlert): boolean {
  return typeof ruleVersion === 'string' && ruleVersion.startsWith(SEQUENCE_VERSION_PREFIX)
}

/** Returns the alert as one that starts firing at its time. Throws `OUTPUT_REFUSED` if Alertmanager would refuse it. */
export function toNotice(alert: AlertmanagerAlert): Notice {
  if (alert?.status !== 'firing' && alert?.status !== 'resolved')
    throw createUnwritableError(`An alert's status must be 'firing' or 'resolved', not ${inspect(alert?.status)}`)
  const { ruleId, group, value, reason, ruleVersion, time = Date.now() } = alert
  if (typeof time !== 'number' || !(time >= 0))
    throw createUnwritableError(`An alert's time must be epoch milliseconds, not ${inspect(time)}`)
  const labels = toLabelSet([{ alertname: ruleId }, alert.labels, group])
  if (Object.keys(labels).length === 0) throw createUnwritableError('An alert needs a ruleId or at least one label')
  return { labels, annotations: toLabelSet([alert.annotations, { value, reason, ruleVersion }]), startsAt: time }
}

/**
 * Merges `sources` under names that every release of Alertmanager accepts. A name that is taken gets the prefix
 * `exported_`, as in Prometheus, so that different alerts keep different labels.
 */
function toLabelSet(sources: readonly (Readonly<Record<string, unknown>> | undefined)[]): Record<string, string> {
  const labels = new Map<string, string>()
  for (const [field, value] of sources.flatMap((source) => Object.entries(source ?? {}))) {
    // Alertmanager removes a label that is empty.
    if (value === undefined || value === null || value === '') continue
    let name = field.replaceAll(/\W/g, '_').replace(/^(?=\d|$)/, '_')
    while (labels.has(name)) name = `exported_${name}`
    labels.set(name, (typeof value === 'object' ? stringifyJson(value) : String(value as string)).toWellFormed())
  }
  return Object.fromEntries(labels)
}
