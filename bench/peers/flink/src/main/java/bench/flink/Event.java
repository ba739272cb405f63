package bench.flink;

import org.apache.flink.api.java.tuple.Tuple3;

/** A reading as a tuple, which has the fastest of Flink's built-in serializers: no reflection and no null flags. */
public final class Event extends Tuple3<String, Long, Integer> {
  public Event() {}

  Event(String id, long ts, int vc) {
    super(id, ts, vc);
  }

  String id() {
    return f0;
  }

  long ts() {
    return f1;
  }

  int vc() {
    return f2;
  }
}
