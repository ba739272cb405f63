package bench.streams;

import static java.nio.charset.StandardCharsets.UTF_8;

import bench.common.Reading;
import bench.common.ReadingDecoder;
import bench.common.Settings;
import java.nio.ByteBuffer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;

/** How readings come in, and how they are kept in a store. */
final class Readings {
  private static final int NUMBER_BYTES = Long.BYTES + Integer.BYTES;

  static final Serde<Reading> STORED = Serdes.serdeFrom((topic, reading) -> pack(reading), (topic, bytes) -> unpack(bytes));

  private Readings() {}

  static KStream<String, Reading> stream(StreamsBuilder builder, Settings settings) {
    var decoder = ThreadLocal.withInitial(() -> new ReadingDecoder(settings.readsAvro()));
    Serde<Reading> serde = Serdes.serdeFrom(STORED.serializer(), (topic, bytes) -> decoder.get().decode(bytes));
    return builder.stream(settings.input(), Consumed.with(Serdes.String(), serde)
        .withTimestampExtractor((record, previous) -> ((Reading) record.value()).ts()));
  }

  private static byte[] pack(Reading reading) {
    byte[] id = reading.id().getBytes(UTF_8);
    return ByteBuffer.allocate(NUMBER_BYTES + id.length).putLong(reading.ts()).putInt(reading.vc()).put(id).array();
  }

  private static Reading unpack(byte[] bytes) {
    var numbers = ByteBuffer.wrap(bytes);
    String id = new String(bytes, NUMBER_BYTES, bytes.length - NUMBER_BYTES, UTF_8);
    return new Reading(id, numbers.getLong(), numbers.getInt());
  }
}
