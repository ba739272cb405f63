// The queries that need only the bids, and no window.
import { listState, valueState, type Collector, type DataStream } from 'millrace'
import { compareBids, selectBids, type Bid, type Events } from './events.ts'

const TOP_BID_COUNT = 10

type RankedBid = Bid & { rank: number }

/** q1 */
export function convertCurrency(events: Events): DataStream<Bid> {
  return selectBids(events).map((bid) => ({ ...bid, price: Math.floor((bid.price * 908) / 1000) }))
}

/** q2 */
export function selectSampledAuctions(events: Events): DataStream<Pick<Bid, 'auction' | 'price'>> {
  return selectBids(events)
    .filter((bid) => bid.auction % 123 === 0)
    .map(({ auction, price }) => ({ auction, price }))
}

/** q18 */
export function findLastBids(events: Events): DataStream<Bid> {
  return selectBids(events)
    .keyBy((bid) => `${bid.bidder}/${bid.auction}`)
    .process('last-bid', {
      state: { lastTime: valueState<number>() },
      processElement(bid, { state }, out: Collector<Bid>) {
        if (bid.dateTime < (state.lastTime.value() ?? -Infinity)) return
        state.lastTime.update(bid.dateTime)
        out.collect(bid)
      },
    })
}

/** q19 */
export function rankTopBids(events: Events): DataStream<RankedBid> {
  return selectBids(events)
    .keyBy((bid) => bid.auction)
    .process('top-bids', {
      state: { topBids: listState<Bid>() },
      processElement(bid, { state }, out: Collector<RankedBid>) {
        const previous = state.topBids.get()
        const index = previous.findLastIndex((other) => compareBids(other, bid) <= 0) + 1
        if (index === TOP_BID_COUNT) return
        const topBids = previous.toSpliced(index, 0, bid).slice(0, TOP_BID_COUNT)
        state.topBids.update(topBids)
        for (let rank = index + 1; rank <= topBids.length; rank++) out.collect({ ...topBids[rank - 1]!, rank })
      },
    })
}
