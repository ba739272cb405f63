// The queries that join two event types. Ids are unique, so a record is stored only until its counterpart has arrived.
import { listState, mean, valueState, type Collector, type DataStream, type KeyedStream } from 'millrace'
import {
  compareBids,
  selectAuctions,
  selectBids,
  selectPersons,
  type Auction,
  type Bid,
  type Events,
} from './events.ts'

const LOCAL_CATEGORY = 10
const LOCAL_STATES = new Set(['OR', 'ID', 'CA'])

type JoinedRow = Auction & { bidder: number; price: number; bidTime: number; bidExtra: string }

/** q3 */
export function findLocalAuctions(events: Events): DataStream<object> {
  const auctions = selectAuctions(events)
    .filter((auction) => auction.category === LOCAL_CATEGORY)
    .map(({ id, seller }) => ({ id, seller }))
  const sellers = selectPersons(events)
    .filter((person) => LOCAL_STATES.has(person.state))
    .map(({ id, name, city, state }) => ({ id, name, city, state }))
  return joinWithParent(
    auctions.keyBy((auction) => auction.seller),
    sellers.keyBy((seller) => seller.id),
    (auction, { name, city, state }) => ({ name, city, state, auction: auction.id }),
  )
}

/** q4 */
export function averageWinningPrices(events: Events): DataStream<object> {
  const auctions = selectAuctions(events).map(({ id, dateTime, expires, category }) => ({
    id,
    dateTime,
    expires,
    category,
  }))
  const bids = selectBids(events).map(({ auction, bidder, price, dateTime }) => ({ auction, bidder, price, dateTime }))
  return trackWinningBids(auctions, bids, ({ id, category }, { price }) => ({ key: id, value: { category, price } }))
    .toTable('winning-prices')
    .groupBy(({ category }) => category)
    .aggregate(
      'average-price',
      mean(({ price }) => price),
    )
    .toStream()
    .map(({ key, value }) => ({ category: key, averagePrice: Math.floor(value!) }))
}

/** q9 */
export function findWinningBids(events: Events): DataStream<JoinedRow> {
  return trackWinningBids(selectAuctions(events), selectBids(events), createJoinedRow)
}

/** q20 */
export function expandBids(events: Events): DataStream<JoinedRow> {
  // The other auctions are kept as ids, so that their bids do not wait in state.
  const auctions = selectAuctions(events).map((auction): Auction | Pick<Auction, 'id'> =>
    auction.category === LOCAL_CATEGORY ? auction : { id: auction.id },
  )
  return joinWithParent(
    selectBids(events).keyBy((bid) => bid.auction),
    auctions.keyBy((auction) => auction.id),
    (bid, auction) => ('category' in auction ? createJoinedRow(auction, bid) : undefined),
  )
}

function createJoinedRow(auction: Auction, { bidder, price, dateTime, extra }: Bid): JoinedRow {
  return { ...auction, bidder, price, bidTime: dateTime, bidExtra: extra }
}

/** Joins each child with the one parent that has its key. A result of undefined is not emitted. */
function joinWithParent<Child, Parent, Out>(
  children: KeyedStream<number, Child>,
  parents: KeyedStream<number, Parent>,
  join: (child: Child, parent: Parent) => Out | undefined,
): DataStream<Out> {
  function emit(child: Child, parent: Parent, out: Collector<Out>): void {
    const result = join(child, parent)
    if (result !== undefined) out.collect(result)
  }
  return children.connect(parents).process('join', {
    state: { parent: valueState<Parent>(), earlyChildren: listState<Child>() },
    processElement1(child, { state }, out: Collector<Out>) {
      const parent = state.parent.value()
      if (parent === undefined) state.earlyChildren.add(child)
      else emit(child, parent, out)
    },
    processElement2(parent, { state }, out: Collector<Out>) {
      state.parent.update(parent)
      for (const child of state.earlyChildren.get()) emit(child, parent, out)
      state.earlyChildren.clear()
    },
  })
}

/** Emits a result whenever an auction gets a better bid within its duration. */
function trackWinningBids<A extends Pick<Auction, 'id' | 'dateTime' | 'expires'>, B extends Omit<Bid, 'extra'>, Out>(
  auctions: DataStream<A>,
  bids: DataStream<B>,
  createResult: (auction: A, bid: B) => Out,
): DataStream<Out> {
  const isValid = (bid: B, auction: A): boolean => bid.dateTime >= auction.dateTime && bid.dateTime <= auction.expires
  return bids
    .keyBy((bid) => bid.auction)
    .connect(auctions.keyBy((auction) => auction.id))
    .process('winning-bid', {
      state: { auction: valueState<A>(), earlyBids: listState<B>(), winner: valueState<B>() },
      processElement1(bid, { state }, out: Collector<Out>) {
        const winner = state.winner.value()
        if (winner !== undefined && compareBids(bid, winner) >= 0) return
        const auction = state.auction.value()
        if (auction === undefined) return state.earlyBids.add(bid)
        if (!isValid(bid, auction)) return
        state.winner.update(bid)
        out.collect(createResult(auction, bid))
      },
      processElement2(auction, { state }, out: Collector<Out>) {
        state.auction.update(auction)
        const [winner] = state.earlyBids
          .get()
          .filter((bid) => isValid(bid, auction))
          .sort(compareBids)
        state.earlyBids.clear()
        if (winner === undefined) return
        state.winner.update(winner)
        out.collect(createResult(auction, winner))
      },
    })
}
