package bench.common;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.module.blackbird.BlackbirdModule;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Map;

/** What the jobs write, as JSON. */
public final class Outputs {
  public record Alert(String id, long ts, int vc, int threshold, long count) {}

  public record Breach(String id, long ts, int vc, int threshold, long breaches) {}

  public record Summary(String id, long ts, int length, long sum, int buckets, int busiest) {}

  public record Window(String key, long start, long end, long value) {}

  public record Match(String id, long since, long ts, int vc) {}

  public record RuleAlert(
      String ruleId, String ruleVersion, String status, Map<String, String> group, long time, Number value,
      Map<String, String> labels) {}

  static final ObjectMapper JSON = new ObjectMapper().registerModule(new BlackbirdModule());

  private Outputs() {}

  public static byte[] toJson(Object output) {
    try {
      return JSON.writeValueAsBytes(output);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
