package bench.flink;

import java.net.URI;
import org.apache.flink.connector.jdbc.JdbcExactlyOnceOptions;
import org.apache.flink.connector.jdbc.JdbcExecutionOptions;
import org.apache.flink.connector.jdbc.core.datastream.sink.JdbcSink;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.postgresql.xa.PGXADataSource;

/** Inserts every reading exactly once, with XA transactions and the driver's multi-row inserts. */
final class Postgres {
  private static final int BATCH_SIZE = 5000;

  static void write(DataStream<Event> readings, String url) {
    readings.sinkTo(JdbcSink.<Event>builder()
        .withQueryStatement("INSERT INTO readings (id, ts, vc) VALUES (?, ?, ?)", (statement, event) -> {
          statement.setString(1, event.id());
          statement.setLong(2, event.ts());
          statement.setInt(3, event.vc());
        })
        .withExecutionOptions(JdbcExecutionOptions.builder().withBatchSize(BATCH_SIZE).withMaxRetries(0).build())
        .buildExactlyOnce(
            // PostgreSQL allows one XA transaction for each connection.
            JdbcExactlyOnceOptions.builder().withTransactionPerConnection(true).build(),
            () -> createDataSource(URI.create(url))));
  }

  private static PGXADataSource createDataSource(URI uri) {
    String[] credentials = uri.getUserInfo().split(":");
    var source = new PGXADataSource();
    source.setUrl("jdbc:postgresql://" + uri.getHost() + ":" + uri.getPort() + uri.getPath());
    source.setUser(credentials[0]);
    source.setPassword(credentials[1]);
    source.setReWriteBatchedInserts(true);
    return source;
  }
}
