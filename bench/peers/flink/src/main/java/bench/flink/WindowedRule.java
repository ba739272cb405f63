package bench.flink;

import bench.common.Outputs.RuleAlert;
import bench.common.Settings;
import java.util.Arrays;
import java.util.Map;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.TimerService;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/**
 * The windowed rule, written by hand: a sliding average with hysteresis, in timestamp order. The rule is compiled in, a
 * key has one mutable state object and one timer, and a timer handles all that the watermark has passed.
 */
final class WindowedRule extends KeyedProcessFunction<String, Event, Output> {
  private static final int FIRE_VALUE = 600;
  private static final int RESOLVE_VALUE = 550;
  private static final long NEVER = Long.MAX_VALUE;

  /** A POJO of primitives, which Flink serializes without Kryo. */
  public static final class Group {
    /** Rings, by slice number. */
    public int[] sliceSums;
    public int[] sliceCounts;
    /** The oldest slice with a record, if `count` is not 0. */
    public long firstSlice;
    public long sum;
    public int count;
    /** The records that wait for the watermark, sorted by timestamp. */
    public long[] times = new long[16];
    public int[] values = new int[16];
    public int waitingCount;
    public long timer = NEVER;
    public boolean isFiring;
  }

  private final long resolution;
  private final int sliceCount;
  private transient ValueState<Group> state;

  WindowedRule(Settings settings) {
    resolution = settings.slide();
    sliceCount = (int) (settings.size() / resolution);
  }

  @Override
  public void open(OpenContext context) {
    state = getRuntimeContext().getState(new ValueStateDescriptor<>("group", Types.POJO(Group.class)));
  }

  /** The heap backend returns the stored object, so changing it needs no `update`. */
  @Override
  public void processElement(Event event, Context context, Collector<Output> out) throws Exception {
    Group group = state.value();
    if (group == null) {
      group = new Group();
      group.sliceSums = new int[sliceCount];
      group.sliceCounts = new int[sliceCount];
      state.update(group);
    }
    if (group.waitingCount == group.times.length) {
      group.times = Arrays.copyOf(group.times, 2 * group.waitingCount);
      group.values = Arrays.copyOf(group.values, 2 * group.waitingCount);
    }
    long time = event.ts();
    int index = group.waitingCount++;
    for (; index > 0 && group.times[index - 1] > time; index--) {
      group.times[index] = group.times[index - 1];
      group.values[index] = group.values[index - 1];
    }
    group.times[index] = time;
    group.values[index] = event.vc();
    if (time >= group.timer) return;
    if (group.timer != NEVER) context.timerService().deleteEventTimeTimer(group.timer);
    setTimer(group, time, context.timerService());
  }

  @Override
  public void onTimer(long timerTime, OnTimerContext context, Collector<Output> out) throws Exception {
    Group group = state.value();
    long watermark = context.timerService().currentWatermark();
    String key = context.getCurrentKey();
    int next = 0;
    long time;
    while ((time = getNextTime(group, next)) <= watermark && time != NEVER) {
      if (getExpiry(group) == time) removeFirstSlice(group);
      do {
        if (next < group.waitingCount && group.times[next] == time) add(group, time, group.values[next++]);
        if (group.isFiring && group.sum <= (long) RESOLVE_VALUE * group.count) toggle(group, key, time, out);
      } while (next < group.waitingCount && group.times[next] == time);
      if (!group.isFiring && group.sum > (long) FIRE_VALUE * group.count) toggle(group, key, time, out);
    }
    group.waitingCount -= next;
    System.arraycopy(group.times, next, group.times, 0, group.waitingCount);
    System.arraycopy(group.values, next, group.values, 0, group.waitingCount);
    if (time == NEVER) state.clear();
    else setTimer(group, time, context.timerService());
  }

  private static void setTimer(Group group, long time, TimerService timerService) {
    group.timer = time;
    timerService.registerEventTimeTimer(time);
  }

  private long getNextTime(Group group, int next) {
    return Math.min(getExpiry(group), next < group.waitingCount ? group.times[next] : NEVER);
  }

  private long getExpiry(Group group) {
    return group.count == 0 ? NEVER : (group.firstSlice + sliceCount) * resolution;
  }

  private void add(Group group, long time, int value) {
    long slice = time / resolution;
    int index = (int) (slice % sliceCount);
    if (group.count++ == 0) group.firstSlice = slice;
    group.sum += value;
    group.sliceSums[index] += value;
    group.sliceCounts[index]++;
  }

  private void removeFirstSlice(Group group) {
    int index = (int) (group.firstSlice % sliceCount);
    group.sum -= group.sliceSums[index];
    group.count -= group.sliceCounts[index];
    group.sliceSums[index] = group.sliceCounts[index] = 0;
    for (; group.count > 0 && group.sliceCounts[index] == 0; group.firstSlice++) index = index + 1 == sliceCount ? 0 : index + 1;
  }

  private static void toggle(Group group, String key, long time, Collector<Output> out) {
    group.isFiring = !group.isFiring;
    Number value = null;
    if (group.count > 0 && group.sum % group.count == 0) value = group.sum / group.count;
    else if (group.count > 0) value = (double) group.sum / group.count;
    String status = group.isFiring ? "firing" : "resolved";
    out.collect(new Output(key, new RuleAlert("high", "0123456789abcdef", status, Map.of("id", key), time, value, Map.of())));
  }
}
