package bench.common;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.UncheckedIOException;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;

/** Reads fields straight off the parser, with no data binding and no registry look-up. One per thread. */
public final class ReadingDecoder {
  private static final int CONFLUENT_HEADER_BYTES = 5;

  private final JsonFactory json = new JsonFactory();
  private final boolean isAvro;
  private BinaryDecoder avro;

  public ReadingDecoder(boolean isAvro) {
    this.isAvro = isAvro;
  }

  public Reading decode(byte[] bytes) {
    try {
      return isAvro ? fromAvro(bytes) : fromJson(bytes);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private Reading fromAvro(byte[] bytes) throws IOException {
    avro = DecoderFactory.get().binaryDecoder(bytes, CONFLUENT_HEADER_BYTES, bytes.length - CONFLUENT_HEADER_BYTES, avro);
    return new Reading(avro.readString(), avro.readLong(), avro.readInt());
  }

  private Reading fromJson(byte[] bytes) throws IOException {
    try (JsonParser parser = json.createParser(bytes)) {
      String id = null;
      long ts = 0;
      int vc = 0;
      parser.nextToken();
      for (String field; (field = parser.nextFieldName()) != null; ) {
        switch (field) {
          case "id" -> id = parser.nextTextValue();
          case "ts" -> ts = parser.nextLongValue(0);
          case "vc" -> vc = parser.nextIntValue(0);
          default -> {
            parser.nextToken();
            parser.skipChildren();
          }
        }
      }
      return new Reading(id, ts, vc);
    }
  }
}
