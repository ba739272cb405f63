package bench.driver;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.time.Instant;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import org.apache.beam.sdk.nexmark.NexmarkConfiguration;
import org.apache.beam.sdk.nexmark.model.Event;
import org.apache.beam.sdk.nexmark.sources.generator.Generator;
import org.apache.beam.sdk.nexmark.sources.generator.GeneratorConfig;
import org.apache.kafka.clients.producer.ProducerRecord;

/** The first `eventCount` events of Beam's Nexmark generator, which are the same on every call. Times are epoch milliseconds. */
record NexmarkEvents(long eventCount) {
  record Person(long id, String name, String emailAddress, String creditCard, String city, String state, long dateTime, String extra) {}

  record Auction(
      long id, String itemName, String description, long initialBid, long reserve, long dateTime, long expires, long seller,
      long category, String extra) {}

  record Bid(long auction, long bidder, long price, long dateTime, String extra) {}

  private static final long BASE_TIME_MS = Instant.parse("2026-01-01T00:00:00Z").toEpochMilli();
  private static final ObjectMapper JSON = new ObjectMapper();

  <T> void forEach(Class<T> type, Consumer<T> action) {
    for (Generator generator = createGenerator(); generator.hasNext(); ) {
      Object event = convert(generator.nextEvent().event);
      if (type.isInstance(event)) action.accept(type.cast(event));
    }
  }

  /** Events of one millisecond share a partition, so that every system sees them in the same order. */
  void load(Broker broker, String topic, int partitionCount) throws Exception {
    var failure = new AtomicReference<Exception>();
    try (var producer = broker.producer(Map.of("batch.size", 65_536, "linger.ms", 100))) {
      for (Generator generator = createGenerator(); generator.hasNext(); ) {
        var next = generator.nextEvent();
        Object event = convert(next.event);
        String type = event instanceof Bid ? "bid" : event instanceof Auction ? "auction" : "person";
        byte[] value = JSON.writeValueAsBytes(JSON.createObjectNode().put("type", type).putPOJO(type, event));
        var record = new ProducerRecord<byte[], byte[]>(topic, (int) (next.eventTimestamp % partitionCount), null, value);
        producer.send(record, (_, error) -> failure.compareAndSet(null, error));
      }
    }
    if (failure.get() != null) throw failure.get();
  }

  private Generator createGenerator() {
    var configuration = new NexmarkConfiguration();
    // The configured rate, 10,000 events per second of event time, is shared among the generators.
    configuration.numEventGenerators = 1;
    return new Generator(new GeneratorConfig(configuration, BASE_TIME_MS, 0, eventCount, 0));
  }

  private static Object convert(Event event) {
    if (event.bid != null) {
      var bid = event.bid;
      return new Bid(bid.auction, bid.bidder, bid.price, bid.dateTime.getMillis(), bid.extra);
    }
    if (event.newAuction != null) {
      var auction = event.newAuction;
      return new Auction(
          auction.id, auction.itemName, auction.description, auction.initialBid, auction.reserve, auction.dateTime.getMillis(),
          auction.expires.getMillis(), auction.seller, auction.category, auction.extra);
    }
    var person = event.newPerson;
    return new Person(
        person.id, person.name, person.emailAddress, person.creditCard, person.city, person.state, person.dateTime.getMillis(),
        person.extra);
  }
}
