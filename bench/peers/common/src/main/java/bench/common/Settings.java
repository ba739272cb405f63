package bench.common;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.Serializable;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** What the harness tells a job. The fields are described in bench/jobs/settings.ts. */
public record Settings(
    String job, String name, String brokers, String input, String output, String rules, String directory, String postgres,
    String state, String format, String compression, int parallelism, int threshold, boolean untuned, boolean cluster,
    long size, long slide, long gap, long upperBound, long ttl, String query, List<String> keyFields) implements Serializable {

  public static final int COMMIT_INTERVAL_MS = 1000;

  public static Settings fromEnvironment() throws IOException {
    return new ObjectMapper()
        .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES)
        .readValue(System.getenv("BENCH_SETTINGS"), Settings.class);
  }

  public boolean onRocksDb() {
    return state.equals("rocksdb");
  }

  public boolean readsAvro() {
    return format.equals("avro");
  }

  public Map<String, String> consumerTuning() {
    return Map.of(
        "isolation.level", "read_committed",
        "max.poll.records", "5000",
        "max.partition.fetch.bytes", "2097152",
        "receive.buffer.bytes", "-1");
  }

  public Map<String, String> producerTuning() {
    return Map.of(
        "batch.size", "262144",
        "linger.ms", "100",
        "send.buffer.bytes", "-1",
        "compression.type", compression,
        "transaction.timeout.ms", "60000");
  }

  public Map<String, String> flinkOptions() {
    var config = new HashMap<String, String>();
    config.put("pipeline.object-reuse", "true");
    config.put("pipeline.generic-types", "false");
    config.put("restart-strategy.type", "none");
    config.put("rest.bind-address", "127.0.0.1");
    config.put("jobmanager.bind-host", "127.0.0.1");
    config.put("taskmanager.bind-host", "127.0.0.1");
    config.put("io.tmp.dirs", directory);
    config.put("execution.checkpointing.mode", "EXACTLY_ONCE");
    config.put("execution.checkpointing.interval", COMMIT_INTERVAL_MS + " ms");
    config.put("execution.checkpointing.dir", "file://" + directory + "/checkpoints");
    if (onRocksDb()) {
      config.put("state.backend.type", "rocksdb");
      config.put("execution.checkpointing.incremental", "true");
      config.put("taskmanager.memory.managed.size", "512m");
      config.put("state.backend.rocksdb.use-bloom-filter", "true");
      config.put("state.backend.rocksdb.compression.per.level", "NO_COMPRESSION");
    }
    return config;
  }
}
