package bench.driver;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.UncheckedIOException;

/** A 64-bit hash of a JSON value that does not depend on the order of fields, on spacing or on escapes. */
final class Fingerprint {
  private static final JsonFactory JSON = new JsonFactory();

  private Fingerprint() {}

  static long of(byte[] json) {
    try (JsonParser parser = JSON.createParser(json)) {
      parser.nextToken();
      return value(parser);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static long value(JsonParser parser) throws IOException {
    long hash = parser.currentToken().id();
    switch (parser.currentToken()) {
      case START_OBJECT -> {
        for (String field; (field = parser.nextFieldName()) != null; ) {
          parser.nextToken();
          // A rule's version is a hash that only Millrace computes.
          if (!field.equals("ruleVersion")) hash += mix(mix(0, field.hashCode()), value(parser));
        }
      }
      case START_ARRAY -> {
        while (parser.nextToken() != JsonToken.END_ARRAY) hash = mix(hash, value(parser));
      }
      default -> {
        char[] text = parser.getTextCharacters();
        int start = parser.getTextOffset();
        for (int at = start, end = start + parser.getTextLength(); at < end; at++) hash = mix(hash, text[at]);
      }
    }
    return hash;
  }

  private static long mix(long hash, long value) {
    long product = (hash * 31 + value) * 0x9e3779b97f4a7c15L;
    return product ^ product >>> 29;
  }
}
