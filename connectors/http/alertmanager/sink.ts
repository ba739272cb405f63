import { unionListState } from '../../../core/api/state-descriptors.ts'
import { createStagedSink } from '../../../core/delivery/staged-sink.ts'
import type { Sink } from '../../../core/spi/sink.ts'
import { toTimerMillis, type Duration } from '../../../core/util/duration.ts'
import { MillraceError } from '../../../core/util/errors.ts'
import { checkOptionNames } from '../../../core/util/options.ts'
import { resolveRefusalOptions } from '../../kafka/sink/refusal-options.ts'
import { ENDPOINT_OPTION_NAMES, resolveEndpoint, type HttpEndpointOptions } from '../endpoint.ts'
import { getAlertId, type AlertmanagerAlert } from './alert.ts'
import { AlertmanagerApi } from './api.ts'
import { FiringAlerts, type LogEntry } from './firing-alerts.ts'
import { AlertmanagerWriter } from './writer.ts'

/** The options of {@link alertmanagerSink}. `url` is Alertmanager's base URL, such as `http://localhost:9093`. */
export interface AlertmanagerSinkOptions extends HttpEndpointOptions {
  /** How often the firing alerts are sent again. Default: `'15s'`. */
  resendInterval?: Duration
  /** How long Alertmanager keeps an alert firing after it was last sent, as while the job is down. Default: `'15m'`. */
  expiresAfter?: Duration
}

const state = { firing: unionListState<LogEntry>() }

/**
 * Sends alerts to Prometheus Alertmanager after their checkpoint has committed. It keeps each firing alert in state, and
 * sends it again at an interval until it is resolved.
 *
 * @example
 * evaluateRules('alerts', readings, rules).sinkTo('pager', alertmanagerSink({ url: 'http://localhost:9093' }))
 */
export function alertmanagerSink(options: AlertmanagerSinkOptions): Sink<AlertmanagerAlert> {
  checkOptionNames(options ?? {}, [...ENDPOINT_OPTION_NAMES, 'resendInterval', 'expiresAfter'], 'alertmanagerSink')
  const endpoint = resolveEndpoint(options ?? {}, 'alertmanagerSink')
  endpoint.url.pathname = `${endpoint.url.pathname.replace(/\/*(\/api\/v2\/alerts\/?)?$/, '')}/api/v2/alerts`
  const resendIntervalMs = toTimerMillis(options.resendInterval ?? '15s', "alertmanagerSink's resendInterval")
  const expiresAfterMs = toTimerMillis(options.expiresAfter ?? '15m', "alertmanagerSink's expiresAfter")
  if (expiresAfterMs < 2 * resendIntervalMs)
    throw new MillraceError(
      'INVALID_OPTION',
      "alertmanagerSink's expiresAfter must be at least twice its resendInterval",
    )
  return createStagedSink<AlertmanagerAlert, typeof state>({
    description: `Alertmanager at ${endpoint.url.origin}`,
    state,
    keyBy: getAlertId,
    startsWithBacklog: true,
    ...resolveRefusalOptions(options, 'alertmanagerSink'),
    open(context) {
      const firing = new FiringAlerts(context.state.firing, (id) => context.ownsKey(id))
      const api = new AlertmanagerApi(endpoint, expiresAfterMs, context.signal)
      const writer = new AlertmanagerWriter(api, firing, endpoint, context)
      void writer.resendPeriodically(resendIntervalMs)
      return writer
    },
  })
}
