/** An element of a `LinkedList`. */
export interface ListNode<Node> {
  previous: Node | undefined
  next: Node | undefined
}

/** A doubly linked list, from which any element can be removed in constant time. */
export class LinkedList<Node extends ListNode<Node>> {
  first: Node | undefined = undefined
  length = 0
  private last: Node | undefined = undefined

  push(node: Node): void {
    node.previous = this.last
    if (this.last) this.last.next = node
    else this.first = node
    this.last = node
    this.length++
  }

  remove(node: Node): void {
    const { previous, next } = node
    if (previous) previous.next = next
    else this.first = next
    if (next) next.previous = previous
    else this.last = previous
    node.previous = node.next = undefined
    this.length--
  }

  *[Symbol.iterator](): Generator<Node> {
    for (let node = this.first; node; node = node.next) yield node
  }
}
