import type { Logger } from '../../core/spi/logger.ts'
import { checkOneOf } from '../../core/util/options.ts'
import { createRelayLogger } from '../../core/util/relay-logger.ts'
import { isHandlerEntry } from '../../runtime/operators/operator-logger.ts'
import { parseAddress } from '../dashboard/address.ts'
import type { Problem } from '../dashboard/page/api.ts'
import type { Resources } from '../resources.ts'
import { splitList } from '../settings.ts'
import { logProgress, showStatus } from './status.ts'
import { LOG_LEVELS, createTextLogger, type LogLevel } from './text-logger.ts'
import type { MonitoredJob } from './monitored-job.ts'

export interface MonitorOptions {
  /** Serves the dashboard, metrics and probes: a port on loopback, or `HOST:PORT`. It shows state, with no login. */
  ui?: number | string
  /** Host names that the dashboard answers to, besides `localhost` and IP addresses. */
  uiHosts?: string | string[]
  /** Serves only metrics and probes: a port on loopback, or `HOST:PORT`. */
  metrics?: number | string
  /** The minimum level that is logged. Default `info`. */
  logLevel?: LogLevel
  /**
   * The format of the logs on standard error. Default: `text` with a status line on a terminal, and `json` elsewhere.
   */
  logFormat?: 'text' | 'json'
  /** Receives the logs instead of standard error. */
  logger?: Logger
}

const MAX_PROBLEMS = 50

/** The logger, status line, dashboard and metrics server of a run. */
export class Monitor {
  readonly log: Logger
  /** The newest warnings and errors, oldest first. */
  readonly problems: Problem[] = []
  private problemCount = 0

  private constructor(
    private readonly options: MonitorOptions,
    log: Logger,
    private readonly hasStatusLine = false,
  ) {
    this.log = createRelayLogger((level, fields, message) => {
      if (level === 'warn' || level === 'error') {
        const isHandlerWarning = level === 'warn' && isHandlerEntry(fields)
        this.recordProblem({ time: Date.now(), level, message, isHandlerWarning })
      }
      log[level](fields, message)
    })
  }

  static async create(options: MonitorOptions, { mayShowStatusLine = true } = {}): Promise<Monitor> {
    const { isTTY } = process.stderr
    const level = checkOneOf(options.logLevel ?? 'info', LOG_LEVELS, 'logLevel')
    const format = checkOneOf(options.logFormat ?? (isTTY ? 'text' : 'json'), ['text', 'json'], 'logFormat')
    if (options.logger) return new Monitor(options, options.logger)
    if (format === 'text')
      return new Monitor(options, createTextLogger(level), mayShowStatusLine && isTTY && level !== 'silent')
    return new Monitor(options, (await import('./json-logger.ts')).createJsonLogger(level))
  }

  async start(job: MonitoredJob, resources: Resources): Promise<void> {
    resources.add(this.hasStatusLine ? showStatus(job) : logProgress(job, this.log))
    const { ui, uiHosts = [], metrics } = this.options
    if (ui === undefined && metrics === undefined) return
    const getWarningCount = (): number => this.problemCount
    const { startServer } = await import('../dashboard/server.ts')
    const { createDashboardRoutes, createProbeRoutes } = await import('../dashboard/routes.ts')
    if (ui !== undefined) {
      const { url } = resources.add(
        await startServer(parseAddress(ui, 'ui'), createDashboardRoutes(job, getWarningCount), splitList(uiHosts)),
      )
      this.log.info({}, `The dashboard is at ${url}`)
    }
    if (metrics !== undefined) {
      const { url } = resources.add(
        await startServer(parseAddress(metrics, 'metrics'), createProbeRoutes(job, getWarningCount)),
      )
      this.log.info({}, `Metrics are at ${url}/metrics`)
    }
  }

  private recordProblem(problem: Problem): void {
    this.problemCount++
    const { problems } = this
    if (problems.push(problem) <= MAX_PROBLEMS) return
    // A handler may warn of every record, which must not displace the other entries.
    const handlerWarnings = problems.filter(({ isHandlerWarning }) => isHandlerWarning)
    problems.splice(handlerWarnings.length > MAX_PROBLEMS / 2 ? problems.indexOf(handlerWarnings[0]!) : 0, 1)
  }
}
