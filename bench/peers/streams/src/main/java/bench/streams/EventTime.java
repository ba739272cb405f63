package bench.streams;

import static java.time.Duration.ofMillis;

import bench.common.Outputs.Match;
import bench.common.Outputs.Window;
import bench.common.Reading;
import bench.common.Settings;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.state.DslStoreSuppliers;

/** The windows and the join. */
final class EventTime {
  private EventTime() {}

  static KStream<String, Window> sliding(StreamsBuilder builder, Settings settings) {
    var windows = TimeWindows.ofSizeWithNoGrace(ofMillis(settings.size())).advanceBy(ofMillis(settings.slide()));
    var grouped = Readings.stream(builder, settings).groupByKey();
    return finalCounts(grouped.windowedBy(windows).count(Materialized.as(stores(settings))), 0);
  }

  static KStream<String, Window> sessions(StreamsBuilder builder, Settings settings) {
    var windows = SessionWindows.ofInactivityGapWithNoGrace(ofMillis(settings.gap()));
    var grouped = Readings.stream(builder, settings).groupByKey();
    // A session here ends at its last record, and elsewhere a gap after it.
    return finalCounts(grouped.windowedBy(windows).count(Materialized.as(stores(settings))), settings.gap());
  }

  static KStream<String, Match> join(StreamsBuilder builder, Settings settings) {
    var events = Readings.stream(builder, settings);
    return events.filter((id, event) -> event.vc() == Reading.PERSON).join(
        events.filter((id, event) -> event.vc() != Reading.PERSON),
        (person, auction) -> new Match(person.id(), person.ts(), auction.ts(), auction.vc()),
        // With no grace, a person expires from the store just before an auction on the bound itself.
        JoinWindows.ofTimeDifferenceAndGrace(ofMillis(settings.upperBound()), ofMillis(10)).before(ofMillis(0)),
        StreamJoined.with(Serdes.String(), Readings.STORED, Readings.STORED).withDslStoreSuppliers(stores(settings)));
  }

  /** Suppression keeps the record cache, which emitting on window close would turn off. */
  private static KStream<String, Window> finalCounts(KTable<Windowed<String>, Long> counts, long endOffset) {
    return counts.suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
        .toStream()
        .filter((windowed, count) -> count != null)
        .map((windowed, count) -> KeyValue.pair(
            windowed.key(),
            new Window(windowed.key(), windowed.window().start(), windowed.window().end() + endOffset, count)));
  }

  private static DslStoreSuppliers stores(Settings settings) {
    return settings.onRocksDb() ? BuiltInDslStoreSuppliers.ROCKS_DB : BuiltInDslStoreSuppliers.IN_MEMORY;
  }
}
