import { checkTopicName } from '../../connectors/kafka/client/topics.ts'
import { alertmanagerSink, httpSink } from '../../connectors/http/index.ts'
import { kafkaSink } from '../../connectors/kafka/index.ts'
import { postgresSink } from '../../connectors/postgres/index.ts'
import { redisSink } from '../../connectors/redis/index.ts'
import { printSink } from '../../core/api/print-sink.ts'
import type { DataStream } from '../../core/api/streams.ts'
import { json } from '../../core/formats/index.ts'
import { stringifyJson } from '../../core/formats/json/stringify.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { Alert, OpenAlert } from '../../rules/index.ts'
import { parseOutputUrl } from './output-url.ts'
import type { AlertEncoding } from './output-formats.ts'

/** One kind of value of `--output`. */
interface Destination {
  /** Part of the sink's id, under which its state is saved, so it must not change. */
  readonly kind: string
  /** Selects the values of this kind. */
  readonly pattern: RegExp
  /** How such a value is written, for the error about an unknown one. */
  readonly syntax: string
  /** Adds the sink `id`. It does no I/O. `output` may hold a password, so no error may repeat it. */
  addSink(alerts: DataStream<Alert>, id: string, output: string, encoding: AlertEncoding): void
}

export const STANDARD_OUTPUT = '-'

const KAFKA: Destination = {
  kind: 'kafka',
  pattern: /^(?!-$)[^:]*$/,
  syntax: 'a topic',
  addSink(alerts, id, output, encoding) {
    const sink = kafkaSink<unknown, Alert>({ topic: checkTopicName(output, 'output'), key: getAlertKey, ...encoding })
    alerts.sinkTo(id, sink)
  },
}

const DESTINATIONS: readonly Destination[] = [
  KAFKA,
  {
    kind: 'print',
    pattern: /^-$/,
    syntax: '- for standard output',
    addSink: (alerts, id) => alerts.sinkTo(id, printSink()),
  },
  {
    kind: 'postgres',
    pattern: /^postgres(ql)?:\/\//,
    syntax: 'postgres://USER:PASSWORD@HOST/DATABASE',
    addSink(alerts, id, output) {
      const { url, table = 'alerts', ...options } = parseOutputUrl(output, ['table'])
      alerts.sinkTo(id, postgresSink({ url, table, row: toAlertRow, ...options }))
    },
  },
  {
    kind: 'redis',
    pattern: /^rediss?(\+\w+)?:\/\//,
    syntax: 'redis://HOST',
    addSink(alerts, id, output) {
      const { url, prefix = 'alert:', ...options } = parseOutputUrl(output, ['prefix', 'ttl'])
      const key = (alert: Alert): string => `${prefix}${alert.ruleId}:${stringifyJson(alert.group)}`
      alerts.sinkTo(id, redisSink({ url, key, format: json<Alert>(), ...options }))
    },
  },
  {
    kind: 'http',
    pattern: /^https?:\/\//,
    syntax: 'the http:// or https:// URL of a webhook',
    addSink: (alerts, id, output) =>
      alerts.sinkTo(id, httpSink({ ...parseOutputUrl(output, []), format: json<Alert>() })),
  },
  {
    kind: 'alertmanager',
    pattern: /^alertmanager(\+https?)?:\/\//,
    syntax: 'alertmanager://HOST:PORT, or alertmanager+https://HOST',
    addSink(alerts, id, output) {
      const url = output.replace(/^alertmanager(?=:)/, 'http').replace(/^alertmanager\+/, '')
      alerts.sinkTo(id, alertmanagerSink(parseOutputUrl(url, ['resendInterval', 'expiresAfter'])))
    },
  },
]

/** Identifies a group under a rule, so that its transitions stay in order in one partition, or update one row. */
export function getAlertKey({ ruleId, group }: Pick<OpenAlert, 'ruleId' | 'group'>): string {
  return stringifyJson({ ruleId, group })
}

function toAlertRow({ ruleId, ruleVersion, status, group, time, value, labels, reason }: Alert): object {
  return { rule_id: ruleId, rule_version: ruleVersion, status, group, time, value, labels, reason: reason ?? null }
}

export function listOutputTopics(outputs: readonly string[]): string[] {
  return outputs.filter((output) => findDestination(output) === KAFKA)
}

/** The sinks of one kind are numbered in the order of `outputs`, so adding another kind changes no id. */
export function addOutputs(alerts: DataStream<Alert>, outputs: readonly string[], encoding: AlertEncoding): void {
  for (const [destination, group] of Map.groupBy(outputs, findDestination)) {
    group.forEach((output, index) =>
      destination.addSink(alerts, `${destination.kind}-output${index === 0 ? '' : `-${index + 1}`}`, output, encoding),
    )
  }
}

function findDestination(output: string): Destination {
  const destination = DESTINATIONS.find(({ pattern }) => pattern.test(output))
  if (destination) return destination
  const choices = DESTINATIONS.map(({ syntax }) => syntax).join('; ')
  throw new MillraceError(
    'INVALID_OPTION',
    `output must be one of: ${choices}. It starts with '${output.split(':')[0]}:'`,
  )
}
