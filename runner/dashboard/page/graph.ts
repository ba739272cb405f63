import type { OperatorView } from './api.ts'
import { createBadge, createElement, createSvgElement } from './dom.ts'
import { formatRate, formatShare } from './format.ts'
import { BOX, GAP, computeLayout, type Layout } from './layout.ts'

const LABELS: Record<string, string> = { key: 'keyBy', forward: '' }
/** A graph that would have to shrink below this scale is drawn as a list, so that its text stays legible. */
const MIN_SCALE = 0.92

/** `availableWidth` is in pixels. */
export function drawGraph(
  operators: readonly OperatorView[],
  bottleneck: string | undefined,
  availableWidth: number,
): Element {
  const { width, height, boxes, edges } = computeLayout(operators)
  if (width * MIN_SCALE > availableWidth) return drawList(operators, bottleneck)
  const drawn = operators.map((operator) => {
    const { x, y } = boxes.get(operator.name)!
    return createSvgElement('foreignObject', { x, y: y - BOX.height / 2, ...BOX }, drawOperator(operator, bottleneck))
  })
  const graph = createSvgElement(
    'svg',
    { viewBox: `0 -4 ${width} ${height + 8}` },
    ...edges.flatMap(drawEdge),
    ...drawn,
  )
  graph.style.width = `min(100%, ${width}px)`
  return graph
}

function drawEdge({ partitioning, slots }: Layout['edges'][number]): SVGElement[] {
  const [from, next] = [slots[0]!, slots[1]!]
  const curves = slots
    .slice(1)
    .map(({ x, y }, index) => `H${x - GAP}C${x - GAP / 2} ${slots[index]!.y} ${x - GAP / 2} ${y} ${x} ${y}`)
  const label = { class: 'edge-label', x: next.x - GAP / 2, y: from.y + (from.y > next.y ? 14 : -7) }
  return [
    createSvgElement('path', {
      class: `edge ${partitioning}`,
      d: `M${from.x + BOX.width} ${from.y}${curves.join('')}`,
    }),
    createSvgElement('text', label, LABELS[partitioning] ?? partitioning),
  ]
}

function drawList(operators: readonly OperatorView[], bottleneck: string | undefined): HTMLElement {
  const items = operators.map((operator) => {
    const inputs = operator.inputs.map(({ from, partitioning }) =>
      `${from} ${LABELS[partitioning] ?? partitioning}`.trim(),
    )
    const caption = createElement('small', '', inputs.length > 0 ? `from ${inputs.join(', ')}` : 'input')
    return createElement('div', '', caption, drawOperator(operator, bottleneck))
  })
  return createElement('div', 'operator-list', ...items)
}

function drawOperator(operator: OperatorView, bottleneck: string | undefined): HTMLElement {
  const { name, kind, description, rate, busyShare, backpressureShare } = operator
  const isBottleneck = name === bottleneck
  const busyBar = createElement('i', '')
  busyBar.style.width = `${Math.round((busyShare ?? 0) * 100)}%`
  const box = createElement(
    'div',
    `step ${isBottleneck ? 'bottleneck warn' : rate === undefined ? 'neutral' : ''}`,
    createElement(
      'div',
      '',
      createElement('b', '', name),
      isBottleneck ? createBadge('bottleneck', 'warn') : createElement('small', '', kind),
    ),
    createElement(
      'div',
      '',
      createElement('small', '', description || '\u00a0'),
      createElement('em', '', rate === undefined ? '?/s' : `${formatRate(rate)}/s`),
    ),
    createElement(
      'div',
      '',
      createElement('small', 'busy', `busy ${formatShare(busyShare)}`),
      createElement('small', '', `backpressure ${formatShare(backpressureShare)}`),
    ),
    createElement('span', 'meter', busyBar),
  )
  box.title = `${name}\n${description}`
  return box
}
