package bench.streams;

import bench.common.Orders;
import bench.common.Outputs;
import bench.common.Settings;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.TopologyConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers;

/** Runs one job. The input is already partitioned by key, so a job repartitions only when told to. */
public final class Main {
  public static void main(String[] arguments) throws Exception {
    Settings settings = Settings.fromEnvironment();
    var builder = new StreamsBuilder(new TopologyConfig(new StreamsConfig(properties(settings))));
    KStream<String, ?> outputs = switch (settings.job()) {
      case "alerts" -> Alerts.build(builder, settings);
      case "history" -> History.build(builder, settings);
      case "windows" -> settings.gap() > 0
          ? EventTime.sessions(builder, settings)
          : EventTime.sliding(builder, settings);
      case "join" -> EventTime.join(builder, settings);
      case "tables" -> Tables.build(builder, settings);
      case "transform" -> builder.stream(settings.input(), Consumed.with(Serdes.String(), Serdes.ByteArray()))
          .mapValues(json -> Orders.toInvoice(json));
      default -> throw new IllegalArgumentException("No job " + settings.job());
    };
    outputs.mapValues(output -> Outputs.toJson(output))
        .to(settings.output(), Produced.with(Serdes.String(), Serdes.ByteArray()));

    // Only `build` with properties applies the optimization that makes a table's topic its changelog.
    var topology = settings.job().equals("tables") ? builder.build(properties(settings)) : builder.build();
    var streams = new KafkaStreams(topology, properties(settings));
    streams.setStateListener((state, previous) -> {
      if (state == KafkaStreams.State.ERROR) Runtime.getRuntime().halt(1);
    });
    var leaving = CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP);
    if (settings.cluster()) Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(leaving)));
    streams.start();
  }

  private static Properties properties(Settings settings) {
    var properties = new Properties();
    properties.put(StreamsConfig.APPLICATION_ID_CONFIG, settings.name());
    properties.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, settings.brokers());
    properties.put(StreamsConfig.STATE_DIR_CONFIG, settings.directory());
    properties.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    if (settings.job().equals("tables") && !settings.onRocksDb()) {
      properties.put(StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG, InMemoryDslStoreSuppliers.class);
    }
    if (settings.untuned()) return properties;

    properties.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, settings.parallelism());
    properties.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, Settings.COMMIT_INTERVAL_MS);
    properties.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 256L << 20);
    properties.put(StreamsConfig.ROCKSDB_CONFIG_SETTER_CLASS_CONFIG, RocksDbTuning.class);
    properties.put(StreamsConfig.TOPOLOGY_OPTIMIZATION_CONFIG, StreamsConfig.OPTIMIZE);
    // A partition with more than this waiting is paused, and what was fetched ahead for it may be fetched again.
    properties.put("buffered.records.per.partition", 20_000);
    settings.consumerTuning().forEach((name, value) -> properties.put(StreamsConfig.consumerPrefix(name), value));
    settings.producerTuning().forEach((name, value) -> properties.put(StreamsConfig.producerPrefix(name), value));
    if (settings.cluster()) {
      // Each member has a disk of its own, and is given up on as soon as one of Millrace's.
      properties.put(StreamsConfig.STATE_DIR_CONFIG, settings.directory() + "/" + ProcessHandle.current().pid());
      properties.put("session.timeout.ms", 10_000);
      properties.put("heartbeat.interval.ms", 200);
    }
    return properties;
  }
}
