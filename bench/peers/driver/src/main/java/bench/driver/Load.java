package bench.driver;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Writes the records `[from, to)` of a dataset. */
record Load(String topic, Dataset dataset, int from, int to, int schemaId) {
  void run(Broker broker) throws Exception {
    var failure = new AtomicReference<Exception>();
    Callback noteFailure = (metadata, error) -> {
      if (error != null) failure.set(error);
    };
    Map<String, Object> tuning = Map.of(
        "batch.size", dataset.singleRecordBatches() ? 0 : 65_536,
        "linger.ms", 200,
        "buffer.memory", dataset.singleRecordBatches() ? 1L << 20 : 256L << 20,
        "compression.type", dataset.compression());
    try (var producer = broker.producer(tuning)) {
      for (int index = from; index < to; index++) {
        int key = dataset.key(index);
        byte[] id = Dataset.id(key).getBytes(UTF_8);
        producer.send(new ProducerRecord<>(topic, dataset.partition(key), id, dataset.value(index, schemaId)), noteFailure);
      }
    }
    if (failure.get() != null) throw failure.get();
  }
}
