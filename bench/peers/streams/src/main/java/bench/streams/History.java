package bench.streams;

import bench.common.Outputs.Summary;
import bench.common.Reading;
import bench.common.Settings;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * Kafka Streams has no list state, map state or TTL. A key's state is one array of (expiry, number) cells: first the
 * histogram's, then the list's. That takes one read and one write per record.
 */
final class History implements FixedKeyProcessor<String, Reading, Summary> {
  private static final int CELL_BYTES = Long.BYTES + Integer.BYTES;
  private static final int BUCKETS = 8;
  private static final int HISTOGRAM_BYTES = BUCKETS * CELL_BYTES;

  private final Settings settings;
  private FixedKeyProcessorContext<String, Summary> context;
  private KeyValueStore<String, byte[]> store;

  private History(Settings settings) {
    this.settings = settings;
  }

  static KStream<String, Summary> build(StreamsBuilder builder, Settings settings) {
    KeyedStores.add(builder, settings, "history", Serdes.ByteArray());
    return Readings.stream(builder, settings).processValues(() -> new History(settings), "history");
  }

  @Override
  public void init(FixedKeyProcessorContext<String, Summary> context) {
    this.context = context;
    store = context.getStateStore("history");
  }

  @Override
  public void process(FixedKeyRecord<String, Reading> record) {
    Reading reading = record.value();
    long now = context.currentSystemTimeMs();
    byte[] stored = store.get(record.key());
    if (stored == null) stored = new byte[HISTOGRAM_BYTES];
    var cells = ByteBuffer.wrap(Arrays.copyOf(stored, stored.length + CELL_BYTES));
    cells.position(stored.length).putLong(now + settings.ttl()).putInt(reading.vc());
    int bucket = reading.vc() % BUCKETS * CELL_BYTES;
    int seen = cells.getLong(bucket) > now ? cells.getInt(bucket + Long.BYTES) : 0;
    cells.position(bucket).putLong(now + settings.ttl()).putInt(seen + 1);

    boolean isBreach = reading.vc() > settings.threshold();
    if (isBreach) context.forward(record.withValue(summarize(reading, cells, now)));
    store.put(record.key(), isBreach ? Arrays.copyOf(cells.array(), HISTOGRAM_BYTES) : cells.array());
  }

  private static Summary summarize(Reading reading, ByteBuffer cells, long now) {
    int length = 0;
    long sum = 0;
    int buckets = 0;
    int busiest = 0;
    for (int at = 0; at < cells.limit(); at += CELL_BYTES) {
      if (cells.getLong(at) <= now) continue;
      int number = cells.getInt(at + Long.BYTES);
      if (at < HISTOGRAM_BYTES) {
        buckets++;
        busiest = Math.max(busiest, number);
      } else {
        length++;
        sum += number;
      }
    }
    return new Summary(reading.id(), reading.ts(), length, sum, buckets, busiest);
  }
}
