// The page is built from DOM nodes and text, never from markup, so that a job's data cannot inject HTML.

import { formatTime } from './format.ts'

export type Content = Node | string
export type Tone = 'good' | 'warn' | 'bad' | 'neutral' | ''

export function createElement(tag: string, className: string, ...children: Content[]): HTMLElement {
  const created = document.createElement(tag)
  if (className) created.className = className
  created.append(...children)
  return created
}

export function createSvgElement(
  tag: string,
  attributes: Record<string, string | number>,
  ...children: Content[]
): SVGElement {
  const created = document.createElementNS('http://www.w3.org/2000/svg', tag)
  for (const [name, value] of Object.entries(attributes)) created.setAttribute(name, String(value))
  created.append(...children)
  return created
}

export function getElement(id: string): HTMLElement {
  return document.getElementById(id)!
}

/**
 * Updates the element `id` to have `children`, and changes only the nodes that differ. An element that contains the
 * user's selection keeps its old text, and gets the class `paused`, which labels it as out of date.
 */
export function setContent(id: string, ...children: Content[]): void {
  const target = getElement(id)
  const next = target.cloneNode() as HTMLElement
  next.classList.remove('paused')
  next.append(...children)
  updateElement(target, next)
}

function updateElement(current: Element, next: Element): void {
  if (current.isEqualNode(next)) return
  const [currentChildren, nextChildren] = [[...current.childNodes], [...next.childNodes]]
  const isReplaced = (child: Node, index: number): boolean =>
    !child.isEqualNode(nextChildren[index] ?? null) && !canUpdate(child, nextChildren[index])
  const isPaused = currentChildren.some((child, index) => isReplaced(child, index) && isSelected(child))
  if (isPaused) return current.classList.add('paused')
  for (const name of current.getAttributeNames()) if (!next.hasAttribute(name)) current.removeAttribute(name)
  for (const { name, value } of next.attributes) {
    // The content security policy forbids setting the attribute `style`, but allows the property.
    if (name === 'style') (current as HTMLElement).style.cssText = value
    else if (current.getAttribute(name) !== value) current.setAttribute(name, value)
  }
  currentChildren.forEach((child, index) => {
    const nextChild = nextChildren[index]
    if (!nextChild) child.remove()
    else if (canUpdate(child, nextChild)) updateElement(child as Element, nextChild as Element)
    else if (!child.isEqualNode(nextChild)) child.replaceWith(nextChild)
  })
  current.append(...nextChildren.slice(currentChildren.length))
}

function canUpdate(current: Node, next: Node | undefined): boolean {
  return current instanceof Element && current.nodeName === next?.nodeName
}

function isSelected(node: Node): boolean {
  const selection = getSelection()
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true)
}

export function createCode(text = ''): HTMLElement {
  return createElement('code', '', text)
}

export function createTime(time = 0): HTMLElement {
  return createElement('time', '', formatTime(time))
}

export function createBadge(text: string, tone: Tone): HTMLElement {
  return createElement('span', `badge ${tone}`, text)
}

export function createTable(
  headings: readonly string[],
  rows: readonly (readonly Content[])[],
  emptyMessage: string,
): HTMLElement {
  if (rows.length === 0) return createNote(emptyMessage)
  const createRow = (tag: string, cells: readonly Content[]): HTMLElement =>
    createElement('tr', '', ...cells.map((cell) => createElement(tag, '', cell)))
  return createElement('table', '', createRow('th', headings), ...rows.map((row) => createRow('td', row)))
}

export function createNote(text: string): HTMLElement {
  return createElement('p', 'empty', text)
}
