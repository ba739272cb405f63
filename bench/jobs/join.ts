import { defineJob } from 'millrace'
import { EVENT_TIME, createReadingSource, createSink, settings } from './topics.ts'

const PERSON = 0

/** Pairs each new person with the auctions that they open soon after. Both come in one topic. */
export default defineJob(settings.name, (env) => {
  const events = env.fromSource('events', createReadingSource(), EVENT_TIME)
  const persons = events.filter((event) => event.vc === PERSON).keyBy((person) => person.id)
  const auctions = events.filter((event) => event.vc !== PERSON).keyBy((auction) => auction.id)
  persons
    .intervalJoin('join', auctions, { lowerBound: 0, upperBound: settings.upperBound }, (person, auction) => ({
      id: person.id,
      since: person.ts,
      ts: auction.ts,
      vc: auction.vc,
    }))
    .sinkTo(
      'matches',
      createSink((match) => match.id),
    )
})
