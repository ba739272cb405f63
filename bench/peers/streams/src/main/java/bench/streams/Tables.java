package bench.streams;

import static java.nio.charset.StandardCharsets.UTF_8;

import bench.common.Settings;
import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * The stream-table join and the foreign-key join. The topics are co-partitioned, and each table's topic serves as its
 * changelog. The result of the foreign-key join is not materialized.
 */
public final class Tables {
  public record Joined(String id, long ts, int vc, String name, int limit) {}

  /** A reading, a purchase or a customer. `text` is a purchase's customer or a customer's name. */
  private record Row(String id, long ts, int number, String text) {}

  private static final JsonFactory JSON = new JsonFactory();
  private static final byte PACKED = 0;

  /** A table has one serde for its topic and its store. This one reads JSON, and stores a form that is faster to read. */
  private static final Serde<Row> ROWS = Serdes.serdeFrom(
      (topic, row) -> row == null ? null : pack(row),
      (topic, bytes) -> bytes == null ? null : bytes[0] == PACKED ? unpack(bytes) : parse(bytes));

  private Tables() {}

  static KStream<String, Joined> build(StreamsBuilder builder, Settings settings) {
    KTable<String, Row> customers = readTable(builder, settings.input() + "-table", "customers");
    KStream<String, Joined> joined = settings.format().equals("purchase")
        ? readTable(builder, settings.input(), "purchases").join(customers, Row::text, Tables::join).toStream()
        : builder.stream(settings.input(), Consumed.with(Serdes.String(), ROWS)).join(customers, Tables::join);
    return joined.filter((id, result) -> result != null && result.vc() > result.limit());
  }

  /** The record cache stays off: no key changes twice between two commits, and reads do not fill it. */
  private static KTable<String, Row> readTable(StreamsBuilder builder, String topic, String store) {
    var materialized = Materialized.<String, Row, KeyValueStore<Bytes, byte[]>>as(store).withCachingDisabled();
    return builder.table(topic, Consumed.with(Serdes.String(), ROWS), materialized);
  }

  private static Joined join(Row left, Row customer) {
    return new Joined(left.id(), left.ts(), left.number(), customer.text(), customer.number());
  }

  private static Row parse(byte[] bytes) {
    try (JsonParser parser = JSON.createParser(bytes)) {
      String id = "";
      String text = "";
      long ts = 0;
      int number = 0;
      parser.nextToken();
      for (String field; (field = parser.nextFieldName()) != null; ) {
        switch (field) {
          case "id" -> id = parser.nextTextValue();
          case "ts" -> ts = parser.nextLongValue(0);
          case "vc", "limit" -> number = parser.nextIntValue(0);
          case "customer", "name" -> text = parser.nextTextValue();
          default -> throw new IOException("No field " + field);
        }
      }
      return new Row(id, ts, number, text);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static byte[] pack(Row row) {
    byte[] id = row.id().getBytes(UTF_8);
    byte[] text = row.text().getBytes(UTF_8);
    return ByteBuffer.allocate(2 + Long.BYTES + Integer.BYTES + id.length + text.length)
        .put(PACKED).putLong(row.ts()).putInt(row.number()).put((byte) id.length).put(id).put(text).array();
  }

  private static Row unpack(byte[] bytes) {
    var buffer = ByteBuffer.wrap(bytes, 1, bytes.length - 1);
    long ts = buffer.getLong();
    int number = buffer.getInt();
    int idLength = buffer.get();
    int textStart = buffer.position() + idLength;
    return new Row(new String(bytes, buffer.position(), idLength, UTF_8), ts, number,
        new String(bytes, textStart, bytes.length - textStart, UTF_8));
  }
}
