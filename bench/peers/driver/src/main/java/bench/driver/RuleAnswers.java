package bench.driver;

import java.util.stream.IntStream;

/** The alerts of the rules in bench/harness/alert-rules.ts. */
record RuleAnswers(Question question, Dataset dataset, Answer answer) {
  private static final int WINDOW_FIRE_VALUE = 600;
  private static final int WINDOW_RESOLVE_VALUE = 550;

  void addAlerts() {
    switch (question.rule()) {
      case "threshold", "devices" -> addThresholdAlerts();
      case "change" -> addChangeAlerts();
      case "window" -> addWindowAlerts();
      default -> throw new IllegalArgumentException("No rule " + question.rule());
    }
  }

  private void addThresholdAlerts() {
    boolean[] isFiring = new boolean[dataset.keys()];
    boolean isPerDevice = question.rule().equals("devices");
    for (int index = 0; index < dataset.records(); index++) {
      int key = dataset.key(index);
      int ruleIndex = key / Math.max(1, question.devicesPerRule());
      if (isPerDevice && ruleIndex >= question.size()) continue;
      if (isFiring[key] == dataset.vc(index) > question.threshold()) continue;
      isFiring[key] = !isFiring[key];
      String ruleId = isPerDevice ? "devices-" + ruleIndex : "high";
      answer.addJson(key, index, toJson(ruleId, isFiring[key], key, dataset.ts(index), dataset.vc(index)));
    }
  }

  /** For a dataset with one record per key and one timestamp. */
  private void addChangeAlerts() {
    for (int index = 0; index < dataset.records(); index++) {
      int key = dataset.key(index);
      answer.addJson(key, index, toJson("high", true, key, dataset.ts(index), dataset.vc(index)));
      answer.addJson(key, dataset.records(), toJson("high", false, key, dataset.ts(index), dataset.vc(index)));
    }
  }

  private void addWindowAlerts() {
    var indexesByKey = IntStream.range(0, dataset.keys()).mapToObj(key -> IntStream.builder()).toList();
    for (int index = 0; index < dataset.records(); index++) indexesByKey.get(dataset.key(index)).add(index);
    for (int key = 0; key < dataset.keys(); key++) addWindowAlerts(key, indexesByKey.get(key).build().toArray());
  }

  /** The window is the records from `first` up to `next`. */
  private void addWindowAlerts(int key, int[] indexes) {
    boolean isFiring = false;
    long sum = 0;
    for (int first = 0, next = 0; first < indexes.length; ) {
      long time = Math.min(getExitTime(indexes[first]), next < indexes.length ? dataset.ts(indexes[next]) : Long.MAX_VALUE);
      while (first < next && getExitTime(indexes[first]) == time) sum -= dataset.vc(indexes[first++]);
      double average;
      do {
        if (next < indexes.length && dataset.ts(indexes[next]) == time) sum += dataset.vc(indexes[next++]);
        average = (double) sum / (next - first);
        if (isFiring && !(average > WINDOW_RESOLVE_VALUE)) {
          answer.addTimed(key, time, toJson("high", false, key, time, average));
          isFiring = false;
        }
      } while (next < indexes.length && dataset.ts(indexes[next]) == time);
      if (!isFiring && average > WINDOW_FIRE_VALUE) {
        isFiring = true;
        answer.addTimed(key, time, toJson("high", true, key, time, average));
      }
    }
  }

  private long getExitTime(int index) {
    return dataset.ts(index) / question.slide() * question.slide() + question.size();
  }

  private static String toJson(String ruleId, boolean isFiring, int key, long time, double value) {
    String number = Double.isNaN(value) ? "null" : value == (long) value ? Long.toString((long) value) : Double.toString(value);
    return "{\"ruleId\":\"" + ruleId + "\",\"status\":\"" + (isFiring ? "firing" : "resolved") + "\",\"group\":{\"id\":\""
        + Dataset.id(key) + "\"},\"time\":" + time + ",\"value\":" + number + ",\"labels\":{}}";
  }
}
