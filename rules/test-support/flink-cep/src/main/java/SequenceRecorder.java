import com.fasterxml.jackson.databind.ObjectMapper;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.common.eventtime.WatermarkGenerator;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.nfa.aftermatch.AfterMatchSkipStrategy;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.SimpleCondition;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Runs seeded random sequences on Flink CEP, and prints one JSON line for each. An event is (key, timestamp, type), and a
 * match is (key, first timestamp, last timestamp).
 */
public final class SequenceRecorder {
  private static final int CASE_COUNT = 80;
  private static final int EVENT_COUNT = 90;
  private static final int TYPE_COUNT = 4;
  private static final int[] GAPS = {0, 0, 1, 1, 1, 2, 3, 9};
  private static final TypeInformation<Tuple3<Integer, Long, Integer>> EVENT =
      Types.TUPLE(Types.INT, Types.LONG, Types.INT);
  private static final TypeInformation<Tuple4<Integer, Integer, Long, Long>> MATCH =
      Types.TUPLE(Types.INT, Types.INT, Types.LONG, Types.LONG);

  /** Each step is the list of the event types that it accepts. */
  record Case(
      int seed, List<List<Integer>> steps, boolean endsWithAbsence, int within, int maxOutOfOrderness,
      List<long[]> events, List<long[]> matches) {}

  public static void main(String[] arguments) throws Exception {
    var config = new Configuration();
    config.setString("rest.bind-address", "127.0.0.1");
    config.setString("jobmanager.bind-host", "127.0.0.1");
    config.setString("taskmanager.bind-host", "127.0.0.1");
    config.setString("taskmanager.memory.network.min", "256m");
    config.setString("taskmanager.memory.network.max", "256m");
    var env = StreamExecutionEnvironment.createLocalEnvironment(1, config);
    List<Case> cases = IntStream.range(0, CASE_COUNT).mapToObj(SequenceRecorder::generateCase).toList();
    var matches = cases.stream().map(testCase -> findMatches(env, testCase)).reduce(DataStream::union).orElseThrow();
    for (var match : matches.executeAndCollect(CASE_COUNT * EVENT_COUNT)) {
      cases.get(match.f0).matches.add(new long[] {match.f1, match.f2, match.f3});
    }
    for (Case testCase : cases) {
      testCase.matches.sort(Comparator.comparingLong(match -> match[0]));
      System.out.println(new ObjectMapper().writeValueAsString(testCase));
    }
  }

  /** Steps overlap and timestamps repeat, since implementations differ most there. No event is late. */
  private static Case generateCase(int seed) {
    var random = new Random(seed * 7919L);
    boolean endsWithAbsence = seed % 2 == 1;
    var steps = new ArrayList<List<Integer>>();
    for (int remaining = 1 + random.nextInt(3) + (seed % 10 == 0 ? 0 : 1); remaining > 0; remaining--) {
      steps.add(random.ints(1 + random.nextInt(2), 0, TYPE_COUNT).distinct().sorted().boxed().toList());
    }
    int maxOutOfOrderness = random.nextInt(3) * 3;
    var events = new ArrayList<long[]>();
    long time = 100;
    while (events.size() < EVENT_COUNT) {
      time += GAPS[random.nextInt(GAPS.length)];
      events.add(new long[] {random.nextInt(2), time - random.nextInt(maxOutOfOrderness + 1), random.nextInt(TYPE_COUNT)});
    }
    return new Case(seed, steps, endsWithAbsence, 2 + random.nextInt(25), maxOutOfOrderness, events, new ArrayList<>());
  }

  private static DataStream<Tuple4<Integer, Integer, Long, Long>> findMatches(StreamExecutionEnvironment env, Case testCase) {
    int seed = testCase.seed;
    int delay = testCase.maxOutOfOrderness + 1;
    String lastStep = "step" + (testCase.steps.size() - (testCase.endsWithAbsence ? 2 : 1));
    var events = testCase.events.stream().map(event -> Tuple3.of((int) event[0], event[1], (int) event[2])).toList();
    var watermarks = WatermarkStrategy.<Tuple3<Integer, Long, Integer>>forGenerator(context -> new PerEventWatermarks(delay))
        .withTimestampAssigner((event, previous) -> event.f1);
    var input = env.fromData(events, EVENT).assignTimestampsAndWatermarks(watermarks).keyBy(event -> event.f0, Types.INT);
    return CEP.pattern(input, createPattern(testCase)).select((Map<String, List<Tuple3<Integer, Long, Integer>>> match) -> {
      var first = match.get("step0").getFirst();
      return Tuple4.of(seed, first.f0, first.f1, match.get(lastStep).getFirst().f1);
    }, MATCH);
  }

  private static Pattern<Tuple3<Integer, Long, Integer>, ?> createPattern(Case testCase) {
    Pattern<Tuple3<Integer, Long, Integer>, Tuple3<Integer, Long, Integer>> pattern =
        Pattern.begin("step0", AfterMatchSkipStrategy.skipPastLastEvent());
    for (int index = 0; index < testCase.steps.size(); index++) {
      boolean isAbsent = testCase.endsWithAbsence && index == testCase.steps.size() - 1;
      if (index > 0) pattern = isAbsent ? pattern.notFollowedBy("step" + index) : pattern.followedBy("step" + index);
      var types = new ArrayList<>(testCase.steps.get(index));
      pattern = pattern.where(SimpleCondition.of(event -> types.contains(event.f2)));
    }
    return pattern.within(Duration.ofMillis(testCase.within));
  }

  private record PerEventWatermarks(int delay) implements WatermarkGenerator<Tuple3<Integer, Long, Integer>> {
    @Override
    public void onEvent(Tuple3<Integer, Long, Integer> event, long timestamp, WatermarkOutput output) {
      output.emitWatermark(new Watermark(timestamp - delay));
    }

    @Override
    public void onPeriodicEmit(WatermarkOutput output) {}
  }
}
