package bench.driver;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.LongStream;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** Compares the committed output of a finished Nexmark job with the query's answer. */
final class NexmarkChecker {
  /** If `isUpdating`, only the last record of each Kafka key counts. */
  record Request(String topic, int partitions, String query, long eventCount, boolean isUpdating) {}

  private record Row(long fingerprint, int partition, long offset) {}

  private static final ObjectMapper JSON = new ObjectMapper();

  private final Broker broker;
  private String query;
  /** By event count: the sorted fingerprints of the rows of `query`. */
  private final Map<Long, long[]> answers = new HashMap<>();

  NexmarkChecker(Broker broker) {
    this.broker = broker;
  }

  /** Returns the number of rows. Throws if one is wrong, repeated or missing. */
  long check(Request request) {
    if (!request.query.equals(query)) answers.clear();
    query = request.query;
    long[] expected = answers.computeIfAbsent(request.eventCount, this::computeAnswer);
    if (expected.length == 0) throw new IllegalStateException("The input is too short to give any output. Raise --scale.");
    var actual = LongStream.builder();
    Consumer<Row> accept = row -> {
      if (Arrays.binarySearch(expected, row.fingerprint) < 0) throw createWrongRowError(request, row);
      actual.add(row.fingerprint);
    };
    var lastRows = new HashMap<String, Row>();
    read(request, record -> {
      Row row = record.value() == null ? null : new Row(Fingerprint.of(record.value()), record.partition(), record.offset());
      if (request.isUpdating) lastRows.compute(new String(record.key(), UTF_8), (_, _) -> row);
      else accept.accept(row);
    });
    lastRows.values().forEach(accept);
    long[] found = actual.build().sorted().toArray();
    if (Arrays.equals(found, expected)) return found.length;
    throw new IllegalStateException("Rows are missing or repeated: %d expected, %d found".formatted(expected.length, found.length));
  }

  private long[] computeAnswer(long eventCount) {
    var fingerprints = LongStream.builder();
    new NexmarkAnswers(new NexmarkEvents(eventCount), row -> {
      try {
        fingerprints.add(Fingerprint.of(JSON.writeValueAsBytes(row)));
      } catch (JsonProcessingException error) {
        throw new UncheckedIOException(error);
      }
    }).compute(query);
    return fingerprints.build().sorted().toArray();
  }

  private void read(Request request, Consumer<ConsumerRecord<byte[], byte[]>> action) {
    long[] ends = broker.stableOffsets(request.topic, request.partitions);
    try (var consumer = broker.readFromStart(request.topic, request.partitions)) {
      while (!Checker.hasReached(consumer, ends)) consumer.poll(Duration.ofMillis(100)).forEach(action);
    }
  }

  private IllegalStateException createWrongRowError(Request request, Row row) {
    var text = new StringBuilder();
    read(request, record -> {
      if (record.partition() == row.partition && record.offset() == row.offset) text.append(new String(record.value(), UTF_8));
    });
    return new IllegalStateException("Wrong output at partition %d, offset %d: %s".formatted(row.partition, row.offset, text));
  }
}
