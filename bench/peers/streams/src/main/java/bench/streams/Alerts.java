package bench.streams;

import bench.common.Outputs.Alert;
import bench.common.Reading;
import bench.common.Settings;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Counts each key's readings, and compares each with a threshold from a global store. */
final class Alerts implements FixedKeyProcessor<String, Reading, Alert> {
  /** Filled by the global thread. Reading the global store itself would serialize a key for each look-up. */
  private static final Map<String, Integer> THRESHOLDS = new ConcurrentHashMap<>();

  private FixedKeyProcessorContext<String, Alert> context;
  private KeyValueStore<String, Long> counts;

  static KStream<String, Alert> build(StreamsBuilder builder, Settings settings) {
    builder.addGlobalStore(
        Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("rules"), Serdes.String(), Serdes.String()),
        settings.rules(),
        Consumed.with(Serdes.String(), Serdes.String()),
        () -> new Processor<String, String, Void, Void>() {
          @Override
          public void process(Record<String, String> rule) {
            THRESHOLDS.put(rule.key(), Integer.valueOf(rule.value()));
          }
        });
    KeyedStores.add(builder, settings, "counts", Serdes.Long());
    var readings = Readings.stream(builder, settings);
    if (settings.cluster()) readings = readings.repartition(Repartitioned.with(Serdes.String(), Readings.STORED));
    return readings.processValues(Alerts::new, "counts");
  }

  @Override
  public void init(FixedKeyProcessorContext<String, Alert> context) {
    this.context = context;
    counts = context.getStateStore("counts");
  }

  @Override
  public void process(FixedKeyRecord<String, Reading> record) {
    Reading reading = record.value();
    Long previous = counts.get(record.key());
    long count = previous == null ? 1 : previous + 1;
    counts.put(record.key(), count);
    Integer threshold = THRESHOLDS.get(record.key());
    if (threshold == null) threshold = THRESHOLDS.getOrDefault("*", 0);
    if (reading.vc() <= threshold) return;
    context.forward(record.withValue(new Alert(reading.id(), reading.ts(), reading.vc(), threshold, count)));
  }
}
