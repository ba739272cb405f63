package bench.driver;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Writes the given records, whose keys and values are text. */
record Produce(String topic, List<Text> records) {
  record Text(String key, String value) {}

  void run(Broker broker) throws Exception {
    try (var producer = broker.producer(Map.of())) {
      var results = records.stream()
          .map(text -> producer.send(new ProducerRecord<>(topic, text.key.getBytes(UTF_8), text.value.getBytes(UTF_8))))
          .toList();
      for (var result : results) result.get();
    }
  }
}
