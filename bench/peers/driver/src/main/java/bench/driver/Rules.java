package bench.driver;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Map;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Writes `count` rules with one threshold: the rule for all keys, and the rest for one key each. */
record Rules(String topic, int count, int threshold) {
  static ProducerRecord<byte[], byte[]> rule(String topic, String key, int threshold) {
    return new ProducerRecord<>(topic, key.getBytes(UTF_8), String.valueOf(threshold).getBytes(UTF_8));
  }

  void run(Broker broker) throws Exception {
    try (var producer = broker.producer(Map.of())) {
      for (int key = 1; key < count; key++) producer.send(rule(topic, Dataset.id(key), threshold));
      producer.send(rule(topic, "*", threshold)).get();
    }
  }
}
