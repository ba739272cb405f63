package bench.flinksql;

import static java.nio.charset.StandardCharsets.UTF_8;

import bench.common.Settings;
import java.io.IOException;
import java.util.List;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/** Runs one Nexmark query in streaming mode, on a cluster within this process, until it has read the input topic. */
public final class Main {
  private static final String BUFFERED_ROW_COUNT = "50000";
  private static final String FLUSH_INTERVAL = Settings.COMMIT_INTERVAL_MS + " ms";

  public static void main(String[] arguments) throws Exception {
    runQuery(Settings.fromEnvironment());
    // The cluster's threads would otherwise delay the exit.
    System.exit(0);
  }

  static void runQuery(Settings settings) throws Exception {
    String query = readResource(settings.query() + ".sql");
    Configuration config = createConfiguration(settings);
    var tables = StreamTableEnvironment.create(
        StreamExecutionEnvironment.createLocalEnvironment(settings.parallelism(), config),
        EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(config).build());
    boolean usesEventTime = query.contains("rowtime");
    tables.createTemporaryTable("events", describeSource(settings, usesEventTime));
    for (String type : List.of("person", "auction", "bid")) {
      tables.executeSql("CREATE TEMPORARY VIEW %1$ss AS SELECT events.%1$s.*%2$s FROM events WHERE type = '%1$s'"
          .formatted(type, usesEventTime ? ", rowtime" : ""));
    }
    Table result = tables.sqlQuery(query);
    result.executeInsert(describeSink(settings, result)).await();
  }

  private static Configuration createConfiguration(Settings settings) {
    Configuration config = Configuration.fromMap(settings.flinkOptions());
    config.setString("table.local-time-zone", "UTC");
    config.setString("table.exec.mini-batch.enabled", "true");
    config.setString("table.exec.mini-batch.allow-latency", FLUSH_INTERVAL);
    config.setString("table.exec.mini-batch.size", BUFFERED_ROW_COUNT);
    // Splitting spreads a hot key over the subtasks, and so only costs time if there is one.
    config.setString("table.optimizer.distinct-agg.split.enabled", String.valueOf(settings.parallelism() > 1));
    config.setString("table.exec.sink.upsert-materialize", "NONE");
    config.setString("table.exec.deduplicate.mini-batch.compact-changes-enabled", "true");
    // Window aggregations buffer their input in managed memory.
    config.setString("taskmanager.memory.managed.size", settings.onRocksDb() ? "1g" : "512m");
    return config;
  }

  /** A query that does not use event time gets no watermarks. */
  private static TableDescriptor describeSource(Settings settings, boolean usesEventTime) {
    var schema = Schema.newBuilder()
        .column("type", "STRING")
        .column("person", """
            ROW<id BIGINT, name STRING, emailAddress STRING, creditCard STRING, city STRING, state STRING,
              `dateTime` BIGINT, extra STRING>""")
        .column("auction", """
            ROW<id BIGINT, itemName STRING, description STRING, initialBid BIGINT, reserve BIGINT, `dateTime` BIGINT,
              expires BIGINT, seller BIGINT, category BIGINT, extra STRING>""")
        .column("bid", "ROW<auction BIGINT, bidder BIGINT, price BIGINT, `dateTime` BIGINT, extra STRING>");
    if (usesEventTime) {
      schema.columnByExpression("rowtime", "TO_TIMESTAMP_LTZ(COALESCE(bid.`dateTime`, auction.`dateTime`, person.`dateTime`), 3)")
          .watermark("rowtime", "rowtime - INTERVAL '4' SECOND");
    }
    var source = TableDescriptor.forConnector("kafka")
        .schema(schema.build())
        .format("json")
        .option("topic", settings.input())
        .option("properties.bootstrap.servers", settings.brokers())
        .option("properties.group.id", settings.name())
        .option("scan.startup.mode", "earliest-offset")
        .option("scan.bounded.mode", "latest-offset");
    settings.consumerTuning().forEach((name, value) -> source.option("properties." + name, value));
    return source.build();
  }

  /** An updating query writes upserts, of which the sink keeps the last for each key until it flushes. */
  private static TableDescriptor describeSink(Settings settings, Table result) {
    List<String> keyFields = settings.keyFields();
    var schema = Schema.newBuilder();
    for (var column : result.getResolvedSchema().getColumns()) {
      var type = DataTypes.of(column.getDataType().getLogicalType());
      schema.column(column.getName(), keyFields.contains(column.getName()) ? type.notNull() : type);
    }
    var sink = keyFields.isEmpty()
        ? TableDescriptor.forConnector("kafka")
        : TableDescriptor.forConnector("upsert-kafka")
            .option("key.format", "json")
            .option("sink.buffer-flush.max-rows", BUFFERED_ROW_COUNT)
            .option("sink.buffer-flush.interval", FLUSH_INTERVAL);
    if (!keyFields.isEmpty()) schema.primaryKey(keyFields);
    settings.producerTuning().forEach((name, value) -> sink.option("properties." + name, value));
    return sink.schema(schema.build())
        .option("topic", settings.output())
        .option("value.format", "json")
        .option("properties.bootstrap.servers", settings.brokers())
        .option("sink.delivery-guarantee", "exactly-once")
        .option("sink.transactional-id-prefix", settings.name())
        .option("sink.transaction-naming-strategy", "POOLING")
        .build();
  }

  private static String readResource(String name) throws IOException {
    try (var input = Main.class.getResourceAsStream("/" + name)) {
      return new String(input.readAllBytes(), UTF_8);
    }
  }
}
