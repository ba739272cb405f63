// The queries over windows of 10 seconds.
import { count, session, sliding, tumbling, type DataStream } from 'millrace'
import { compareBids, selectAuctions, selectBids, selectPersons, type Bid, type Events } from './events.ts'

/** q5 */
export function findHotAuctions(events: Events): DataStream<object> {
  return selectBids(events)
    .map((bid) => bid.auction)
    .keyBy((auction) => auction)
    .window(sliding('10s', '2s'))
    .aggregate('bid-count', count())
    .map(({ start, key, value }) => ({ windowStart: start, auction: key, bidCount: value }))
    .keyBy(({ windowStart }) => windowStart)
    .window(tumbling('2s'))
    .reduce('hottest', (a, b) => ((b.bidCount - a.bidCount || a.auction - b.auction) > 0 ? b : a))
    .map(({ value }) => value)
}

/** q7 */
export function findHighestBids(events: Events): DataStream<Bid> {
  return selectBids(events)
    .keyBy((bid) => Math.floor(bid.dateTime / 10_000))
    .window(tumbling('10s'))
    .reduce('highest-bid', (a, b) => (compareBids(b, a) < 0 ? b : a))
    .map(({ value }) => value)
}

/** q8 */
export function findNewSellers(events: Events): DataStream<object> {
  const persons = selectPersons(events).map(({ id, name }) => ({ id, name, isSeller: false }))
  const sellers = selectAuctions(events).map(({ seller }) => ({ id: seller, name: '', isSeller: true }))
  return persons
    .union(sellers)
    .keyBy(({ id }) => id)
    .window(tumbling('10s'))
    .reduce('new-seller', (a, b) => ({ id: a.id, name: a.name || b.name, isSeller: a.isSeller || b.isSeller }))
    .filter(({ value }) => value.isSeller && value.name !== '')
    .map(({ key, start, value }) => ({ id: key, name: value.name, windowStart: start }))
}

/** q11 */
export function countSessionBids(events: Events): DataStream<object> {
  return selectBids(events)
    .map((bid) => bid.bidder)
    .keyBy((bidder) => bidder)
    .window(session('10s'))
    .aggregate('session', count())
    .map(({ key, start, end, value }) => ({ bidder: key, bidCount: value, windowStart: start, windowEnd: end }))
}
