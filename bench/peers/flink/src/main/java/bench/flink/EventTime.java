package bench.flink;

import static java.time.Duration.ofMillis;

import bench.common.Outputs.Match;
import bench.common.Outputs.Window;
import bench.common.Reading;
import bench.common.Settings;
import org.apache.flink.api.common.functions.ReduceFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The windows and the join. */
final class EventTime {
  private EventTime() {}

  /** Flink would add each record to every window that holds it. Counting slices first adds it once. */
  static DataStream<Output> sliding(DataStream<Event> events, Settings settings) {
    var slices = ones(events).window(TumblingEventTimeWindows.of(ofMillis(settings.slide()))).reduce(new Sum());
    return DataStreamUtils.reinterpretAsKeyedStream(slices, slice -> slice.f0, Types.STRING)
        .window(SlidingEventTimeWindows.of(ofMillis(settings.size()), ofMillis(settings.slide())))
        .reduce(new Sum(), new Emit());
  }

  static DataStream<Output> sessions(DataStream<Event> events, Settings settings) {
    return ones(events).window(EventTimeSessionWindows.withGap(ofMillis(settings.gap()))).reduce(new Sum(), new Emit());
  }

  static DataStream<Output> join(DataStream<Event> events, Settings settings) {
    var persons = events.filter(event -> event.vc() == Reading.PERSON).keyBy(Event::id);
    var auctions = events.filter(event -> event.vc() != Reading.PERSON).keyBy(Event::id);
    return persons.intervalJoin(auctions).between(ofMillis(0), ofMillis(settings.upperBound())).process(new Pair());
  }

  /** Only the key crosses the exchange: the timestamp travels with the record anyway. */
  private static KeyedStream<Tuple2<String, Long>, String> ones(DataStream<Event> events) {
    return events
        .map(event -> Tuple2.of(event.id(), 1L), Types.<Tuple2<String, Long>>TUPLE(Types.STRING, Types.LONG))
        .keyBy(one -> one.f0, Types.STRING);
  }

  private static final class Sum implements ReduceFunction<Tuple2<String, Long>> {
    @Override
    public Tuple2<String, Long> reduce(Tuple2<String, Long> a, Tuple2<String, Long> b) {
      return Tuple2.of(a.f0, a.f1 + b.f1);
    }
  }

  private static final class Emit implements WindowFunction<Tuple2<String, Long>, Output, String, TimeWindow> {
    @Override
    public void apply(String key, TimeWindow window, Iterable<Tuple2<String, Long>> total, Collector<Output> out) {
      out.collect(new Output(key, new Window(key, window.getStart(), window.getEnd(), total.iterator().next().f1)));
    }
  }

  private static final class Pair extends ProcessJoinFunction<Event, Event, Output> {
    @Override
    public void processElement(Event person, Event auction, Context context, Collector<Output> out) {
      out.collect(new Output(person.id(), new Match(person.id(), person.ts(), auction.ts(), auction.vc())));
    }
  }
}
