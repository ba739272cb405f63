package bench.driver;

import static java.nio.charset.StandardCharsets.UTF_8;

import bench.driver.Answer.Output;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;

/** Compares committed output with the answer, and works out from it how far the job had got at each commit. */
final class Checker {
  /** The output's last stable offsets at one moment. */
  record Commit(long at, long[] offsets) {}

  record Observed(String topic, List<Commit> commits) {}

  /** All output for this many of a partition's records was readable at that time. */
  record Point(long at, double records) {}

  /** `skippedAt` is the first time that an output was readable although an earlier one never came. */
  record Verdict(long checked, long missing, Long skippedAt, List<List<Point>> progress) {}

  private static final long NEVER = Long.MAX_VALUE;

  private final Broker broker;
  private Question question;
  private Answer answer;

  Checker(Broker broker) {
    this.broker = broker;
  }

  /** Sets the question for the checks that follow, and returns how many outputs are due. */
  long expect(Question next) {
    if (!next.equals(question)) answer = next.answer();
    question = next;
    return answer.outputs.stream().filter(Output::due).count();
  }

  Verdict check(Observed observed) {
    long[] seenAt = read(observed);
    var byPartition = answer.outputs.stream()
        .sorted(Comparator.comparingInt(Output::index))
        .collect(Collectors.groupingBy(Output::partition))
        .values();
    long skippedAt = byPartition.stream().mapToLong(outputs -> skippedAt(outputs, seenAt)).min().orElse(NEVER);
    return new Verdict(
        Arrays.stream(seenAt).filter(at -> at != NEVER).count(),
        answer.outputs.stream().filter(output -> output.due() && seenAt[output.number()] == NEVER).count(),
        skippedAt == NEVER ? null : skippedAt,
        byPartition.stream().map(outputs -> progress(outputs, seenAt)).toList());
  }

  /** When each expected output became readable. Throws at a wrong or repeated one. */
  private long[] read(Observed observed) {
    long[] seenAt = new long[answer.outputs.size()];
    Arrays.fill(seenAt, NEVER);
    long[] ends = observed.commits.get(observed.commits.size() - 1).offsets;
    int[] commitOf = new int[ends.length];
    try (var consumer = broker.readFromStart(observed.topic, ends.length)) {
      while (!hasReached(consumer, ends)) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          int partition = record.partition();
          if (record.offset() >= ends[partition]) continue;
          while (observed.commits.get(commitOf[partition]).offsets[partition] <= record.offset()) commitOf[partition]++;
          Output output = answer.byFingerprint.get(Fingerprint.of(record.value()));
          if (output == null) throw fault("Wrong", record);
          if (seenAt[output.number()] != NEVER) throw fault("Repeated", record);
          seenAt[output.number()] = observed.commits.get(commitOf[partition]).at;
        }
      }
    }
    return seenAt;
  }

  private List<Point> progress(List<Output> outputs, long[] seenAt) {
    var points = new ArrayList<Point>();
    long at = 0;
    for (Output output : outputs) {
      long seen = seenAt[output.number()];
      if (seen == NEVER) break;
      if (!output.measured()) continue;
      if (seen <= at) points.remove(points.size() - 1);
      at = Math.max(at, seen);
      points.add(new Point(at, output.index() * answer.shares[output.partition()]));
    }
    return points;
  }

  private static long skippedAt(List<Output> outputs, long[] seenAt) {
    return outputs.stream()
        .dropWhile(output -> seenAt[output.number()] != NEVER || !output.due())
        .mapToLong(output -> seenAt[output.number()])
        .min()
        .orElse(NEVER);
  }

  static boolean hasReached(KafkaConsumer<?, ?> consumer, long[] ends) {
    return consumer.assignment().stream().allMatch(partition -> consumer.position(partition) >= ends[partition.partition()]);
  }

  private static IllegalStateException fault(String kind, ConsumerRecord<byte[], byte[]> record) {
    return new IllegalStateException("%s output at partition %d, offset %d: %s"
        .formatted(kind, record.partition(), record.offset(), new String(record.value(), UTF_8)));
  }
}
