package bench.flink;

import bench.common.Outputs;
import org.apache.flink.api.java.tuple.Tuple2;

/** A Kafka key and value. The sink is chained to the step that makes one, so it is never copied. */
public final class Output extends Tuple2<String, byte[]> {
  public Output() {}

  Output(String key, Object value) {
    super(key, Outputs.toJson(value));
  }
}
