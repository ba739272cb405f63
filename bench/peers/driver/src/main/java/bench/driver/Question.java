package bench.driver;

import java.util.Arrays;

/** A job over a dataset. Its answer is worked out with plain loops and arrays, without Kafka. */
record Question(
    Dataset dataset, String job, int threshold, long size, long slide, long gap, long upperBound, boolean isKeyed,
    String rule, int devicesPerRule) {
  private static final int FAN_OUT_KEY_COUNT = 1000;
  private static final int FAN_OUT_REPORT_PERIOD = 100;

  Answer answer() {
    var answer = new Answer(dataset);
    switch (job) {
      case "alerts", "variations", "wide-state", "timers", "collections" -> alerts(answer, "count", true);
      case "breaches" -> alerts(answer, "breaches", false);
      case "sized" -> sized(answer);
      case "large-values" -> addLargeValueReports(answer);
      case "fan-out" -> addFanOutItems(answer);
      case "transform" -> invoices(answer);
      case "history" -> history(answer);
      case "windows" -> {
        if (gap > 0) sessions(answer);
        else sliding(answer);
      }
      case "rules" -> new RuleAnswers(this, dataset, answer).addAlerts();
      case "tables" -> new TableAnswers(dataset, answer).addResults();
      case "join" -> join(answer);
      default -> throw new IllegalArgumentException("No answer for " + job);
    }
    return answer;
  }

  private void alerts(Answer answer, String countName, boolean countsAll) {
    int[] counts = new int[dataset.keys()];
    for (int index = 0; index < dataset.records(); index++) {
      int key = dataset.key(index);
      int vc = dataset.vc(index);
      if (countsAll || vc > threshold) counts[key]++;
      if (vc <= threshold) continue;
      answer.add(key, index,
          "id", Dataset.id(key), "ts", dataset.ts(index), "vc", vc, "threshold", threshold, countName, counts[key]);
    }
  }

  private void sized(Answer answer) {
    int[] counts = new int[dataset.keys()];
    for (int index = 0; index < dataset.records(); index++) {
      int key = dataset.key(index);
      if (++counts[key] % 100 != 1) continue;
      answer.add(key, index, "id", Dataset.id(key), "count", counts[key], "length", dataset.bytes());
    }
  }

  private void addLargeValueReports(Answer answer) {
    int[] counts = new int[dataset.keys()];
    for (int index = 0; index < dataset.records(); index++) {
      int key = dataset.key(index);
      answer.add(key, index, "id", Dataset.id(key), "count", ++counts[key], "isIntact", true);
    }
  }

  /** For a dataset of one record. */
  private void addFanOutItems(Answer answer) {
    for (int index = 0; index < size; index++) {
      int key = index % FAN_OUT_KEY_COUNT;
      int count = index / FAN_OUT_KEY_COUNT + 1;
      if (!isKeyed || count % FAN_OUT_REPORT_PERIOD == 0) answer.add(key, 0, "id", Dataset.id(key), "index", index);
    }
  }

  private void invoices(Answer answer) {
    for (int index = 0; index < dataset.records(); index++) {
      answer.addJson(dataset.key(index), index, new Order(dataset, index).invoiceJson());
    }
  }

  private void history(Answer answer) {
    int[] lengths = new int[dataset.keys()];
    long[] sums = new long[dataset.keys()];
    int[][] histograms = new int[dataset.keys()][8];
    for (int index = 0; index < dataset.records(); index++) {
      int key = dataset.key(index);
      int vc = dataset.vc(index);
      lengths[key]++;
      sums[key] += vc;
      histograms[key][vc % 8]++;
      if (vc <= threshold) continue;
      var used = Arrays.stream(histograms[key]).filter(count -> count > 0).summaryStatistics();
      answer.add(key, index, "id", Dataset.id(key), "ts", dataset.ts(index), "length", lengths[key], "sum", sums[key],
          "buckets", used.getCount(), "busiest", used.getMax());
      lengths[key] = 0;
      sums[key] = 0;
    }
  }

  private void sliding(Answer answer) {
    int slices = (int) ((dataset.ts(dataset.records()) - Dataset.EPOCH) / slide) + 1;
    int[][] counts = new int[slices][dataset.keys()];
    for (int index = 0; index < dataset.records(); index++) {
      counts[(int) ((dataset.ts(index) - Dataset.EPOCH) / slide)][dataset.key(index)]++;
    }
    int width = (int) (size / slide);
    long[] totals = new long[dataset.keys()];
    for (int slice = 0; slice < slices; slice++) {
      long end = Dataset.EPOCH + (slice + 1) * slide;
      for (int key = 0; key < dataset.keys(); key++) {
        totals[key] += counts[slice][key] - (slice < width ? 0 : counts[slice - width][key]);
        if (totals[key] > 0) answer.addWindow(key, end - size, end, totals[key]);
      }
    }
  }

  private void sessions(Answer answer) {
    long[] starts = new long[dataset.keyLimit()];
    long[] ends = new long[dataset.keyLimit()];
    int[] counts = new int[dataset.keyLimit()];
    for (int index = 0; index < dataset.records(); index++) {
      int key = dataset.key(index);
      long ts = dataset.ts(index);
      if (counts[key] > 0 && ts > ends[key]) {
        answer.addWindow(key, starts[key], ends[key], counts[key]);
        counts[key] = 0;
      }
      if (counts[key]++ == 0) starts[key] = ts;
      ends[key] = ts + gap;
    }
    for (int key = 0; key < counts.length; key++) {
      if (counts[key] > 0) answer.addWindow(key, starts[key], ends[key], counts[key]);
    }
  }

  private void join(Answer answer) {
    for (int index = 0; index < dataset.records(); index++) {
      int person = dataset.key(index);
      long since = dataset.ts(person * Dataset.PERSON_EVERY);
      if (dataset.vc(index) == 0 || dataset.ts(index) > since + upperBound) continue;
      answer.add(person, index, "id", Dataset.id(person), "since", since, "ts", dataset.ts(index), "vc", dataset.vc(index));
    }
  }
}
