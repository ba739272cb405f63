import { json, type DataStream, type Environment } from 'millrace'
import { kafkaSource } from 'millrace/kafka'
import { z } from 'zod'

const Person = z.object({
  id: z.number(),
  name: z.string(),
  emailAddress: z.string(),
  creditCard: z.string(),
  city: z.string(),
  state: z.string(),
  dateTime: z.number(),
  extra: z.string(),
})
const Auction = z.object({
  id: z.number(),
  itemName: z.string(),
  description: z.string(),
  initialBid: z.number(),
  reserve: z.number(),
  dateTime: z.number(),
  expires: z.number(),
  seller: z.number(),
  category: z.number(),
  extra: z.string(),
})
const Bid = z.object({
  auction: z.number(),
  bidder: z.number(),
  price: z.number(),
  dateTime: z.number(),
  extra: z.string(),
})
const Event = z.discriminatedUnion('type', [
  z.object({ type: z.literal('person'), person: Person }),
  z.object({ type: z.literal('auction'), auction: Auction }),
  z.object({ type: z.literal('bid'), bid: Bid }),
])

export type Person = z.infer<typeof Person>
export type Auction = z.infer<typeof Auction>
export type Bid = z.infer<typeof Bid>
export type Event = z.infer<typeof Event>
export type Events = DataStream<Event>

/** Reads `topic` up to its current end. */
export function readEvents(env: Environment, topic: string): Events {
  return env.fromSource('events', kafkaSource({ topic, format: json(Event), stoppingOffsets: 'latest' }), {
    timestamp: (event) =>
      (event.type === 'bid' ? event.bid : event.type === 'auction' ? event.auction : event.person).dateTime,
    maxOutOfOrderness: '4s',
  })
}

export function selectPersons(events: Events): DataStream<Person> {
  return events.filter((event) => event.type === 'person').map((event) => event.person)
}

export function selectAuctions(events: Events): DataStream<Auction> {
  return events.filter((event) => event.type === 'auction').map((event) => event.auction)
}

export function selectBids(events: Events): DataStream<Bid> {
  return events.filter((event) => event.type === 'bid').map((event) => event.bid)
}

/** Sorts the highest price first, and of equal prices the earliest. */
export function compareBids(a: Omit<Bid, 'extra'>, b: Omit<Bid, 'extra'>): number {
  return b.price - a.price || a.dateTime - b.dateTime || a.bidder - b.bidder || a.auction - b.auction
}
