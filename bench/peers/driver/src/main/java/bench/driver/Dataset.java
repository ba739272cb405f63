package bench.driver;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.common.utils.Utils;

/** Each record is a pure function of its index. The fields are described in bench/harness/dataset.ts. */
record Dataset(
    String format, int records, int keys, String spread, int partitions, int perSecond, int bytes,
    String compression, boolean singleRecordBatches, int tableRows, int tableRecords) {

  static final long EPOCH = 1_699_999_200_000L;
  static final int PERSON_EVERY = 4;
  private static final long SEED = 0x6d696c6c72616365L;
  private static final int READINGS_PER_SESSION = 20;

  /** SplitMix64. `stream` gives one index several independent numbers. */
  static long random(int index, int stream) {
    long z = SEED + ((long) index << 8 | stream) * 0x9e3779b97f4a7c15L;
    z = (z ^ z >>> 30) * 0xbf58476d1ce4e5b9L;
    z = (z ^ z >>> 27) * 0x94d049bb133111ebL;
    return (z ^ z >>> 31) >>> 1;
  }

  static String id(int key) {
    return "s" + key;
  }

  int key(int index) {
    int uniform = (int) (random(index, 0) % keys);
    return switch (spread) {
      case "uniform" -> uniform;
      case "sequential" -> index % keys;
      // Log-uniform, which is close to Zipf's law with exponent 1.
      case "skewed" -> (int) Math.pow(keys + 1, random(index, 0) / 0x1p63) - 1;
      case "drifting" -> index / READINGS_PER_SESSION + uniform;
      case "auctions" -> Math.max(0, index / PERSON_EVERY - (index % PERSON_EVERY == 0 ? 0 : uniform));
      default -> throw new IllegalArgumentException("No spread " + spread);
    };
  }

  /** No key reaches this. */
  int keyLimit() {
    return keys + records / PERSON_EVERY;
  }

  long ts(int index) {
    return EPOCH + index * 1000L / perSecond;
  }

  int indexAt(long time) {
    return (int) Math.min(records, (time - EPOCH) * perSecond / 1000);
  }

  int vc(int index) {
    if (spread.equals("auctions")) return index % PERSON_EVERY == 0 ? 0 : index;
    return (int) (random(index, 1) % 1000);
  }

  /** The row of the table that a purchase refers to. It changes with almost every update of the purchase. */
  int customer(int index) {
    return (int) (random(index, 2) % tableRows);
  }

  /** `index` is that of a record in the table's topic, as for `customerLimit`. */
  static String customerName(int index) {
    return "Customer " + index;
  }

  /** On average, one `vc` in a hundred is above it. */
  static int customerLimit(int index) {
    return 985 + (int) (random(index, 3) % 9);
  }

  /** As the Java client partitions. */
  int partition(int key) {
    return Utils.toPositive(Utils.murmur2(id(key).getBytes(UTF_8))) % partitions;
  }

  byte[] value(int index, int schemaId) throws IOException {
    return switch (format) {
      case "json" -> readingJson(id(key(index)), ts(index), vc(index));
      case "avro" -> readingAvro(index, schemaId);
      case "protobuf" -> readingProtobuf(index, schemaId);
      case "mixed" -> mixedEventJson(index);
      case "order" -> new Order(this, index).json().getBytes(UTF_8);
      case "purchase" -> ("{\"id\":\"" + id(key(index)) + "\",\"ts\":" + ts(index) + ",\"vc\":" + vc(index)
          + ",\"customer\":\"" + id(customer(index)) + "\"}").getBytes(UTF_8);
      case "customer" -> ("{\"name\":\"" + customerName(index) + "\",\"limit\":" + customerLimit(index) + "}").getBytes(UTF_8);
      case "text" -> (String.valueOf(1_000_000_000 + index) + "x".repeat(bytes - 10)).getBytes(UTF_8);
      default -> throw new IllegalArgumentException("No format " + format);
    };
  }

  static byte[] readingJson(String id, long ts, int vc) {
    return ("{\"id\":\"" + id + "\",\"ts\":" + ts + ",\"vc\":" + vc + "}").getBytes(UTF_8);
  }

  /** Of ten events, six are readings, three are statuses and one is a calibration. */
  private byte[] mixedEventJson(int index) {
    String common = ",\"id\":\"" + id(key(index)) + "\",\"ts\":" + ts(index);
    long choice = random(index, 4) % 10;
    String json;
    if (choice < 6) json = "{\"type\":\"reading\"" + common + ",\"vc\":" + vc(index) + "}";
    else if (choice < 9) json = "{\"type\":\"status\"" + common + ",\"online\":true,\"vc\":" + vc(index) + "}";
    else json = "{\"type\":\"calibration\"" + common + ",\"vc\":" + vc(index) + ",\"range\":{\"min\":0,\"max\":999}}";
    return json.getBytes(UTF_8);
  }

  /** The registry's header, the index of the first message type, and the fields 1 to 3. */
  private byte[] readingProtobuf(int index, int schemaId) {
    byte[] id = id(key(index)).getBytes(UTF_8);
    var bytes = ByteBuffer.allocate(32 + id.length).put((byte) 0).putInt(schemaId).put((byte) 0);
    bytes.put((byte) 0x0a).put((byte) id.length).put(id).put((byte) 0x10);
    putVarint(bytes, ts(index));
    if (vc(index) != 0) putVarint(bytes.put((byte) 0x18), vc(index));
    return Arrays.copyOf(bytes.array(), bytes.position());
  }

  private static void putVarint(ByteBuffer bytes, long value) {
    for (; value > 0x7f; value >>>= 7) bytes.put((byte) (value | 0x80));
    bytes.put((byte) value);
  }

  private byte[] readingAvro(int index, int schemaId) throws IOException {
    var bytes = new ByteArrayOutputStream();
    bytes.write(ByteBuffer.allocate(5).put((byte) 0).putInt(schemaId).array());
    var encoder = EncoderFactory.get().directBinaryEncoder(bytes, null);
    encoder.writeString(id(key(index)));
    encoder.writeLong(ts(index));
    encoder.writeInt(vc(index));
    return bytes.toByteArray();
  }
}
