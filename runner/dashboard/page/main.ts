import type { InspectionView, Overview, StatisticsView } from './api.ts'
import { createNote, getElement, setContent } from './dom.ts'
import { History } from './history.ts'
import { showBroadcastState, showOutput, showState, showStatistics } from './inspection-panels.ts'
import { createOfflineOverview } from './offline.ts'
import { showOverview, showPhase } from './panels.ts'
import { Poller } from './poller.ts'

const OVERVIEW_INTERVAL_MS = 1000
/** A job that is running responds within its metrics timeout of 2 s. */
const MAX_RESPONSE_TIME_MS = 4000

const history = new History()
let last: { overview: Overview; receivedAt: number } | undefined
let requestedAt: number | undefined
let hasFailed = false
let lookUpKey: string | undefined

function isCluster(): boolean {
  return last?.overview.clusterSubtasks !== undefined
}

function getInputValue(id: string): string {
  return (getElement(id) as HTMLInputElement).value
}

function showOnline(overview: Overview): void {
  last = { overview, receivedAt: performance.now() }
  requestedAt = undefined
  hasFailed = false
  history.add(overview)
  showOverview(overview, history, false)
}

/** Runs on a timer, so that ages advance also while a request hangs. */
function showIfOffline(): void {
  if (!hasFailed && performance.now() - (requestedAt ?? Infinity) < MAX_RESPONSE_TIME_MS) return
  if (!last) return showPhase('no answer', 'bad')
  const overview = createOfflineOverview(last.overview, performance.now() - last.receivedAt)
  history.add(overview)
  showOverview(overview, history, true)
}

/** Fills the panel `id`, and searches it as the user types into `<id>-search`. */
function startSearchablePanel<Body>(id: string, show: (body: Body, search: string) => void): void {
  const getSearch = (): string => getInputValue(`${id}-search`).trim()
  const poller = new Poller<Body>({
    getPath: () => `${id}?${new URLSearchParams({ search: getSearch() })}`,
    intervalMs: 2000,
    show: (body) => show(body, getSearch()),
    showFailure: (message) => showUnknown(id, message),
  })
  getElement(`${id}-search`).addEventListener('input', () => poller.restart())
}

/** With no `message` the job did not respond, and the panel keeps its last content, as the notice says. */
function showUnknown(id: string, message: string | undefined): void {
  if (message !== undefined) setContent(id, createNote(message))
}

new Poller<Overview>({
  getPath() {
    requestedAt ??= performance.now()
    return 'overview'
  },
  intervalMs: OVERVIEW_INTERVAL_MS,
  backsOff: false,
  show: showOnline,
  showFailure: () => (hasFailed = true),
})
setInterval(showIfOffline, OVERVIEW_INTERVAL_MS)

new Poller<InspectionView[]>({
  getPath: () => 'output',
  intervalMs: 1000,
  show: showOutput,
  showFailure: (message) => showUnknown('output', message),
})
startSearchablePanel<InspectionView[]>('rules', showBroadcastState)
startSearchablePanel<StatisticsView[]>('statistics', (tables) => showStatistics(tables, isCluster()))

const statePoller = new Poller<InspectionView[]>({
  getPath: () => (lookUpKey === undefined ? undefined : `state?${new URLSearchParams({ key: lookUpKey })}`),
  intervalMs: 2000,
  show: (states) => showState(states, isCluster()),
  showFailure: (message = 'Unknown, since the job does not respond.') => showUnknown('state', message),
})
getElement('look-up').addEventListener('submit', (event) => {
  event.preventDefault()
  lookUpKey = getInputValue('key')
  setContent('state', createNote('Loading…'))
  statePoller.restart()
})
