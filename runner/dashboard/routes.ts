import { readdirSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { extname } from 'node:path'
import type { InspectionRequest } from '../../runtime/task/inspection.ts'
import { isReady, getPhase, getRunners, isProcessing, type MonitoredJob } from '../monitor/monitored-job.ts'
import { collectStatistics } from '../monitor/statistics.ts'
import { parseKeyCandidates } from '../state/typed-keys.ts'
import { getOverview, inspectJob } from './overview.ts'
import type { Overview, InspectionView, StatisticsView } from './page/api.ts'
import type { Reply, Routes } from './server.ts'
import { createStatisticsView } from './statistics-view.ts'

const PAGE_URL = new URL('page/', import.meta.url)
const CONTENT_TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.svg': 'image/svg+xml',
}

/** The metrics and health routes, which expose no state, rules or records. */
export function createProbeRoutes(job: MonitoredJob, getWarningCount: () => number): Routes {
  const replyAlive = (): Reply => ({ body: 'alive\n' })
  return new Map<string, () => Reply | Promise<Reply>>([
    ['/metrics', async () => (await import('./prometheus.ts')).renderMetrics(job, getWarningCount())],
    ['/healthz', replyAlive],
    ['/livez', replyAlive],
    ['/readyz', () => ({ status: isReady(job) ? 200 : 503, body: `${getPhase(job)}\n` })],
  ])
}

export function createDashboardRoutes(job: MonitoredJob, getWarningCount: () => number): Routes {
  const routes = new Map(createProbeRoutes(job, getWarningCount))
  for (const file of readdirSync(PAGE_URL)) {
    const type = CONTENT_TYPES[extname(file)]
    const path = file === 'index.html' ? '/' : `/${file}`
    if (type) routes.set(path, async () => ({ type, body: await readFile(new URL(file, PAGE_URL)) }))
  }
  return routes
    .set('/api/overview', async () => createJsonReply(await getOverview(job)))
    .set('/api/rules', (query) => replyWithInspection(job, { at: 'rules', search: query.get('search') ?? '' }))
    .set('/api/output', () => replyWithInspection(job, { at: 'output' }))
    .set('/api/state', (query) =>
      replyWithInspection(job, { at: 'keys', keys: parseKeyCandidates(query.get('key') ?? '') }),
    )
    .set('/api/statistics', (query) => replyWithStatistics(job, query.get('search') ?? ''))
}

/** A subtask that is not processing has no results, which must not be taken for empty state. */
async function replyWithInspection(job: MonitoredJob, request: InspectionRequest): Promise<Reply> {
  const runners = getRunners(job)
  if (runners.length === 0 || !runners.every(isProcessing)) return createUnknownReply(job)
  return createJsonReply(await inspectJob(job, request))
}

async function replyWithStatistics(job: MonitoredJob, search: string): Promise<Reply> {
  const tables = await collectStatistics(job)
  return tables ? createJsonReply(tables.map((table) => createStatisticsView(table, search))) : createUnknownReply(job)
}

function createUnknownReply(job: MonitoredJob): Reply {
  const phase = getPhase(job)
  return { status: 503, body: `Unknown while the job is ${phase === 'running' ? 'not responding' : phase}.` }
}

function createJsonReply(value: Overview | InspectionView[] | StatisticsView[]): Reply {
  return { type: 'application/json', body: JSON.stringify(value) }
}
