package bench.flink;

import bench.common.Outputs.Alert;
import bench.common.Outputs.Breach;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.co.KeyedBroadcastProcessFunction;
import org.apache.flink.util.Collector;

/** Compares each reading with a broadcast threshold, and counts either every reading or only the breaches. */
final class Alerts extends KeyedBroadcastProcessFunction<String, Event, Tuple2<String, Integer>, Output> {
  private static final MapStateDescriptor<String, Integer> THRESHOLDS =
      new MapStateDescriptor<>("thresholds", Types.STRING, Types.INT);

  /** Flink does not wait for the rules, so readings that overtake them are judged by this. */
  private final int initialThreshold;
  private final boolean countsAll;
  private transient ValueState<Long> count;

  private Alerts(int initialThreshold, boolean countsAll) {
    this.initialThreshold = initialThreshold;
    this.countsAll = countsAll;
  }

  static DataStream<Output> build(Topics topics, int initialThreshold, boolean countsAll) {
    return topics.readings()
        .keyBy(Event::id)
        .connect(topics.rules().broadcast(THRESHOLDS))
        .process(new Alerts(initialThreshold, countsAll));
  }

  @Override
  public void open(OpenContext context) {
    count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
  }

  @Override
  public void processElement(Event event, ReadOnlyContext context, Collector<Output> out) throws Exception {
    var thresholds = context.getBroadcastState(THRESHOLDS);
    Integer rule = thresholds.get(event.id());
    if (rule == null) rule = thresholds.get("*");
    int threshold = rule == null ? initialThreshold : rule;
    boolean isBreach = event.vc() > threshold;
    if (!isBreach && !countsAll) return;

    Long previous = count.value();
    long next = previous == null ? 1 : previous + 1;
    count.update(next);
    if (!isBreach) return;
    out.collect(new Output(event.id(), countsAll
        ? new Alert(event.id(), event.ts(), event.vc(), threshold, next)
        : new Breach(event.id(), event.ts(), event.vc(), threshold, next)));
  }

  @Override
  public void processBroadcastElement(Tuple2<String, Integer> rule, Context context, Collector<Output> out)
      throws Exception {
    context.getBroadcastState(THRESHOLDS).put(rule.f0, rule.f1);
  }
}
