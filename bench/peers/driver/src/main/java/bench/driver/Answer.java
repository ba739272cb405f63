package bench.driver;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The outputs that a job should write, each with the place in the input that brings it about. */
final class Answer {
  /**
   * `due` is false for a window that closes only with input that never comes. `measured` is false for an output that is
   * checked but does not count as progress.
   */
  record Output(int number, int partition, int index, boolean due, boolean measured) {}

  /** Millrace holds back the windows of the input's last 5 s until that time has passed, however fast it reads. */
  private static final long UNMEASURED_TAIL_MS = 5000;

  final List<Output> outputs = new ArrayList<>();
  final Map<Long, Output> byFingerprint = new HashMap<>();
  /** Each partition's part of the input. */
  double[] shares;
  private int partsPerPartition = 1;
  private final Dataset data;
  /** The last index that every partition has passed by its end, and so the final watermark. */
  private final int lastCommonIndex;

  Answer(Dataset data) {
    this.data = data;
    shares = new double[data.partitions()];
    int[] last = new int[data.partitions()];
    int sample = Math.min(data.records(), 1_000_000);
    for (int index = data.records() - sample; index < data.records(); index++) {
      int partition = data.partition(data.key(index));
      shares[partition] += 1.0 / sample;
      last[partition] = index;
    }
    lastCommonIndex = Arrays.stream(last).min().orElseThrow();
  }

  /** Adds a flat object from names and values in turn. */
  void add(int key, int index, Object... fields) {
    addJson(key, index, json(fields));
  }

  /** Divides each partition into `partCount` equal parts, whose outputs are in order only within the part. */
  void splitPartitions(int partCount) {
    double[] wholeShares = shares;
    shares = new double[wholeShares.length * partCount];
    Arrays.setAll(shares, part -> wholeShares[part / partCount] / partCount);
    partsPerPartition = partCount;
  }

  void addToPart(int key, int part, int index, Object... fields) {
    addOutput(key, part, index, true, true, json(fields));
  }

  void addWindow(int key, long start, long end, long count) {
    addTimed(key, end, json("key", Dataset.id(key), "start", start, "end", end, "value", count));
  }

  /** Adds an output that is written when the watermark passes `time`. */
  void addTimed(int key, long time, String json) {
    boolean due = time < data.ts(lastCommonIndex);
    boolean measured = time < data.ts(lastCommonIndex) - UNMEASURED_TAIL_MS;
    addOutput(key, 0, data.indexAt(time), due, measured, json);
  }

  void addJson(int key, int index, String json) {
    addOutput(key, 0, index, true, true, json);
  }

  private void addOutput(int key, int part, int index, boolean due, boolean measured, String json) {
    var output = new Output(outputs.size(), data.partition(key) * partsPerPartition + part, index, due, measured);
    outputs.add(output);
    if (byFingerprint.put(Fingerprint.of(json.getBytes(UTF_8)), output) != null) {
      throw new IllegalStateException("Two expected outputs are alike: " + json);
    }
  }

  private static String json(Object... fields) {
    var json = new StringBuilder();
    for (int at = 0; at < fields.length; at += 2) {
      String quote = fields[at + 1] instanceof String ? "\"" : "";
      json.append(at == 0 ? "{\"" : ",\"").append(fields[at]).append("\":").append(quote + fields[at + 1] + quote);
    }
    return json + "}";
  }
}
