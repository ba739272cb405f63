import { defineJob, json, type DataStream } from 'millrace'
import { kafkaSink } from 'millrace/kafka'
import type { QueryName } from '../nexmark/queries.ts'
import { convertCurrency, findLastBids, rankTopBids, selectSampledAuctions } from './nexmark/bids.ts'
import { readEvents, type Events } from './nexmark/events.ts'
import { averageWinningPrices, expandBids, findLocalAuctions, findWinningBids } from './nexmark/joins.ts'
import { reportAuctionStatistics, reportDailyStatistics } from './nexmark/statistics.ts'
import { countSessionBids, findHighestBids, findHotAuctions, findNewSellers } from './nexmark/windows.ts'
import { readSettings } from './settings.ts'

const QUERIES: Record<QueryName, (events: Events) => DataStream<object>> = {
  q1: convertCurrency,
  q2: selectSampledAuctions,
  q3: findLocalAuctions,
  q4: averageWinningPrices,
  q5: findHotAuctions,
  q7: findHighestBids,
  q8: findNewSellers,
  q9: findWinningBids,
  q11: countSessionBids,
  q15: reportDailyStatistics,
  q17: reportAuctionStatistics,
  q18: findLastBids,
  q19: rankTopBids,
  q20: expandBids,
}

const { name, input, output, query, keyFields } = readSettings()

export default defineJob(name, (env) => {
  const getKey = (row: object): string => keyFields.map((field) => (row as Record<string, number>)[field]).join()
  const sink = kafkaSink<object>({ topic: output, format: json(), key: keyFields.length > 0 ? getKey : undefined })
  QUERIES[query as QueryName](readEvents(env, input)).sinkTo('results', sink)
})
