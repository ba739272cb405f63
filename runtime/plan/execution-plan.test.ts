import { expect, test } from '@jest/globals'
import { broadcastState, defineJob, operatorListState, tumbling, valueState } from 'millrace'
import { buildGraph } from '../../core/api/job.ts'
import { Task } from '../cluster/task.ts'
import { createExecutionPlan } from './execution-plan.ts'

const createSink = () => ({ open: () => ({ write() {} }) })
const createSource = () => ({ state: { offsets: operatorListState() }, lateRecordSink: createSink, open() {} }) as any

const job = defineJob('job', (env) => {
  const rules = env.fromSource('rules', createSource()).map(String)
  rules.sinkTo('audit', createSink())
  env
    .fromSource('readings', createSource())
    .keyBy(String)
    .window(tumbling('1s'))
    .reduce('first', (first) => first)
    .connect(rules.broadcast({ limits: broadcastState() }))
    .process('detect', { processElement() {}, processBroadcastElement() {} })
})

function createTaskOptions(isDraining: boolean) {
  const topics = [{ operatorId: 'first', position: 0, generation: 'g' }]
  return new Task({ subtask: 1, isDraining, topics: topics, openTopics: () => Promise.reject() }).planOptions
}

const listNodes = (plan, property: string) => plan.nodes.filter((node) => node[property]).map(({ name }) => name)
const listEdges = (plan, property: string) =>
  plan.edges.filter((edge) => edge[property]).map(({ from, to }) => `${from.name} -> ${to.name}`)

test("the plan adds late-record sinks and the runtime's states after those of the job", () => {
  const { nodes } = createExecutionPlan(buildGraph(job))
  expect(nodes.map(({ name }) => name)).toEqual([
    'rules',
    'map#1',
    'audit',
    'readings',
    'first',
    'detect',
    '$late-first',
  ])
  expect(Object.keys(nodes[4].descriptors)).toEqual([
    'windows',
    'windowsPages',
    '$definition',
    '$auxiliary',
    '$provisional',
    '$watermark',
  ])
})

test('in one process, only the first subtask computes a broadcast', () => {
  const plan = createExecutionPlan(buildGraph(job))
  expect(listNodes(plan, 'isFirstSubtaskOnly')).toEqual(['rules', 'map#1'])
  expect(listNodes(plan, 'savesBroadcastState')).toEqual([])
  expect(listEdges(plan, 'isLocal')).not.toContain('map#1 -> detect')
  expect(listEdges(plan, 'isFirstSubtaskOnly')).toEqual([])
})

test('each cluster task computes a broadcast, and only the first writes its records to a sink', () => {
  const plan = createExecutionPlan(buildGraph(job), createTaskOptions(false))
  expect(listNodes(plan, 'isFirstSubtaskOnly')).toEqual([])
  expect(listNodes(plan, 'savesBroadcastState')).toContain('detect')
  expect(listEdges(plan, 'isLocal')).toContain('map#1 -> detect')
  expect(listEdges(plan, 'isFirstSubtaskOnly')).toEqual(['map#1 -> audit'])
  expect(listNodes(plan, 'isBlocked')).toEqual([])
})

test('a draining task reads its repartition sources, and does not open a restored data source', () => {
  const plan = createExecutionPlan(buildGraph(job), createTaskOptions(true))
  expect(listNodes(plan, 'isReadWhenDraining')).toEqual(['$inbox-0'])
  expect(Object.keys(plan.nodes.at(-1).descriptors)).toEqual(['$position'])
  expect(listNodes(plan, 'isBlocked')).toEqual(['readings'])
  expect((plan.nodes[3].connector as any).open({ isRestored: true }).poll()).toBe('waiting')
})

test('planning does not modify the graph', () => {
  const graph = buildGraph(job)
  for (const node of graph.nodes)
    for (const part of [node, node.inputs, node.states, node.connector]) Object.freeze(part)
  Object.freeze(graph.nodes)
  const { signature } = createExecutionPlan(graph)
  createExecutionPlan(graph, { ...createTaskOptions(true), isDisabled: ({ connector }) => !connector })
  expect(createExecutionPlan(graph).signature).toBe(signature)
})

test('declared states are validated before a substitution removes them', () => {
  const invalidJob = defineJob('job', (env) =>
    env.fromSource('in', { ...createSource(), state: { last: valueState() } }),
  )
  const substitutions = [(node) => ({ ...node, states: {} })]
  expect(() => createExecutionPlan(buildGraph(invalidJob), { substitutions })).toThrow("the keyed state 'last'")
})
