import { createSvgElement } from './dom.ts'

const FRAME = { viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' }
const MIN_BAR_COUNT = 30

/** The line has a gap where a value is unknown. */
export function createTrendLine(values: readonly (number | undefined)[]): SVGElement {
  const maxValue = Math.max(1, ...values.map((value) => value ?? 0))
  const segments: [x: number, y: number][][] = [[]]
  values.forEach((value, index) => {
    if (value === undefined) segments.push([])
    else segments.at(-1)!.push([(index * 100) / Math.max(1, values.length - 1), 98 - (value / maxValue) * 92])
  })
  const shapes = segments
    .filter((points) => points.length >= 2)
    .flatMap((points) => [
      createSvgElement('polygon', {
        class: 'area',
        points: [[points[0]![0], 100], ...points, [points.at(-1)![0], 100]].join(' '),
      }),
      createSvgElement('polyline', { class: 'trend', points: points.join(' ') }),
    ])
  return createSvgElement('svg', FRAME, ...shapes)
}

/** The newest bar is at the right edge. */
export function createBarChart(values: readonly number[]): SVGElement {
  const maxValue = Math.max(1, ...values)
  const width = 100 / Math.max(values.length, MIN_BAR_COUNT)
  const bars = values.map((value, index) => {
    const height = Math.max(3, (value / maxValue) * 100)
    return createSvgElement('rect', {
      x: 100 - (values.length - index) * width,
      y: 100 - height,
      width: width * 0.7,
      height,
    })
  })
  return createSvgElement('svg', { ...FRAME, class: 'bars' }, ...bars)
}
