// The queries that keep daily statistics. Each writes a changed row once a second.
import { mapState, tumbling, valueState, type Collector, type DataStream, type MapState } from 'millrace'
import { selectBids, type Events } from './events.ts'

const DAY_MS = 86_400_000
const REPORT_INTERVAL_MS = 1000
const COLUMN_PREFIXES = ['low', 'middle', 'high', 'total']
const TOTAL = COLUMN_PREFIXES.indexOf('total')

/** Each array is indexed as `COLUMN_PREFIXES` is. */
type DailyCounts = Record<'Bids' | 'Bidders' | 'Auctions', number[]>

/** q15 */
export function reportDailyStatistics(events: Events): DataStream<object> {
  return selectBids(events)
    .map(({ auction, bidder, price, dateTime }) => ({ auction, bidder, band: getPriceBand(price), dateTime }))
    .keyBy(({ dateTime }) => Math.floor(dateTime / DAY_MS))
    .process('daily-statistics', {
      state: {
        counts: valueState<DailyCounts>(),
        bidderBands: mapState<number, number>(),
        auctionBands: mapState<number, number>(),
        isReportDue: valueState<true>(),
      },
      processElement({ auction, bidder, band }, { state, timerService }) {
        const counts = state.counts.value() ?? { Bids: [0, 0, 0, 0], Bidders: [0, 0, 0, 0], Auctions: [0, 0, 0, 0] }
        counts.Bids[band]!++
        counts.Bids[TOTAL]!++
        countDistinct(state.bidderBands, bidder, band, counts.Bidders)
        countDistinct(state.auctionBands, auction, band, counts.Auctions)
        state.counts.update(counts)
        if (state.isReportDue.value()) return
        state.isReportDue.update(true)
        // Unlike a processing-time timer, this one also fires at the end of the input.
        timerService.registerEventTimeTimer(Math.max(timerService.currentWatermark(), 0) + REPORT_INTERVAL_MS)
      },
      onTimer(_, { key, state }, out: Collector<object>) {
        state.isReportDue.clear()
        const columns = Object.entries(state.counts.value()!).flatMap(([suffix, counts]) =>
          counts.map((count, index) => [COLUMN_PREFIXES[index] + suffix, count]),
        )
        out.collect({ day: key, ...Object.fromEntries(columns) })
      },
    })
}

/** q17 */
export function reportAuctionStatistics(events: Events): DataStream<object> {
  return selectBids(events)
    .map(({ auction, price }) => ({ auction, price }))
    .keyBy(({ auction }) => auction)
    .window(tumbling('1d'), { emitEvery: REPORT_INTERVAL_MS })
    .aggregate('auction-statistics', {
      createAccumulator: () => ({
        totalBids: 0,
        lowBids: 0,
        middleBids: 0,
        highBids: 0,
        minPrice: Infinity,
        maxPrice: 0,
        sumPrice: 0,
      }),
      add({ price }, totals) {
        totals.totalBids++
        totals[(['lowBids', 'middleBids', 'highBids'] as const)[getPriceBand(price)]]++
        totals.minPrice = Math.min(totals.minPrice, price)
        totals.maxPrice = Math.max(totals.maxPrice, price)
        totals.sumPrice += price
        return totals
      },
      getResult: (totals) => ({ ...totals, averagePrice: Math.floor(totals.sumPrice / totals.totalBids) }),
    })
    .map(({ key, start, value }) => ({ auction: key, day: start / DAY_MS, ...value }))
}

function getPriceBand(price: number): 0 | 1 | 2 {
  return price < 10_000 ? 0 : price < 1_000_000 ? 1 : 2
}

/** `bandsById` has a bit for each band in which an id has been counted. */
function countDistinct(bandsById: MapState<number, number>, id: number, band: number, counts: number[]): void {
  const bands = bandsById.get(id) ?? 0
  if (bands & (1 << band)) return
  bandsById.put(id, bands | (1 << band))
  counts[band]!++
  if (bands === 0) counts[TOTAL]!++
}
