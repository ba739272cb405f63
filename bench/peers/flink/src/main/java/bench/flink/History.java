package bench.flink;

import bench.common.Outputs.Summary;
import bench.common.Settings;
import java.time.Duration;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Keeps a list and a histogram per key, both with a TTL, and sums them up at each breach. */
final class History extends KeyedProcessFunction<String, Event, Output> {
  private final Settings settings;
  private transient ListState<Integer> recent;
  private transient MapState<Integer, Integer> histogram;

  History(Settings settings) {
    this.settings = settings;
  }

  @Override
  public void open(OpenContext context) {
    // The default clean-up visits five other keys on every access, which costs several times the job itself.
    var ttl = StateTtlConfig.newBuilder(Duration.ofMillis(settings.ttl()))
        .disableCleanupInBackground()
        .build();
    var list = new ListStateDescriptor<>("recent", Types.INT);
    var map = new MapStateDescriptor<>("histogram", Types.INT, Types.INT);
    list.enableTimeToLive(ttl);
    map.enableTimeToLive(ttl);
    recent = getRuntimeContext().getListState(list);
    histogram = getRuntimeContext().getMapState(map);
  }

  @Override
  public void processElement(Event event, Context context, Collector<Output> out) throws Exception {
    recent.add(event.vc());
    int bucket = event.vc() % 8;
    Integer seen = histogram.get(bucket);
    histogram.put(bucket, seen == null ? 1 : seen + 1);
    if (event.vc() <= settings.threshold()) return;
    out.collect(new Output(event.id(), summarize(event)));
    recent.clear();
  }

  private Summary summarize(Event event) throws Exception {
    int length = 0;
    long sum = 0;
    for (int value : recent.get()) {
      length++;
      sum += value;
    }
    int buckets = 0;
    int busiest = 0;
    for (int count : histogram.values()) {
      buckets++;
      busiest = Math.max(busiest, count);
    }
    return new Summary(event.id(), event.ts(), length, sum, buckets, busiest);
  }
}
