package bench.driver;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * Sends ten readings each millisecond, one of them a breach, and reads the alerts as committed. Times are
 * milliseconds from the start. A reading's `ts` is when it was due, so a stalled sender hides no delay.
 * With `ruleEvery` above zero, a rule with a threshold not used before is sent that often.
 */
record LiveFeed(String input, String output, int partitions, String rules, int millis, int ruleEvery) {
  record Alert(long sentAt, double readAt, int threshold) {}

  record Rule(double sentAt, int threshold) {}

  record Log(List<Alert> alerts, List<Rule> rules) {}

  private static final int PER_MILLISECOND = 10;
  private static final int KEYS = 10_000;
  private static final int BREACH = 1_000_000;
  private static final int FIRST_THRESHOLD = 1000;
  private static final int TIMEOUT_MS = 60_000;

  Log run(Broker broker) throws IOException {
    long[] earlier = broker.stableOffsets(output, partitions);
    long start = System.nanoTime();
    var sent = CompletableFuture.supplyAsync(() -> send(broker, start));
    var json = new ObjectMapper();
    var alerts = new ArrayList<Alert>();
    try (var consumer = broker.readFromStart(output, partitions)) {
      while (alerts.size() < millis) {
        if (since(start) > millis + TIMEOUT_MS) throw new IllegalStateException(alerts.size() + " alerts of " + millis);
        var records = consumer.poll(Duration.ofMillis(100));
        double readAt = since(start);
        for (var record : records) {
          if (record.offset() < earlier[record.partition()]) continue;
          var alert = json.readTree(record.value());
          alerts.add(new Alert(alert.get("ts").asLong(), readAt, alert.get("threshold").asInt()));
        }
      }
    }
    return new Log(alerts, sent.join());
  }

  private List<Rule> send(Broker broker, long start) {
    var sent = new ArrayList<Rule>();
    try (var producer = broker.producer(Map.of("linger.ms", 2))) {
      for (int tick = 0; tick < millis; tick++) {
        while (since(start) < tick) LockSupport.parkNanos(start + tick * 1_000_000L - System.nanoTime());
        if (ruleEvery > 0 && tick % ruleEvery == 0) {
          var rule = new Rule(since(start), FIRST_THRESHOLD + sent.size());
          producer.send(Rules.rule(rules, "*", rule.threshold));
          sent.add(rule);
        }
        for (int nth = 0; nth < PER_MILLISECOND; nth++) {
          String id = Dataset.id((int) (Dataset.random(tick, nth) % KEYS));
          producer.send(new ProducerRecord<>(input, id.getBytes(UTF_8), Dataset.readingJson(id, tick, nth == 0 ? BREACH : 0)));
        }
      }
    }
    return sent;
  }

  private static double since(long start) {
    return (System.nanoTime() - start) / 1e6;
  }
}
