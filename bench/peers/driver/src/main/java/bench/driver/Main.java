package bench.driver;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;

/**
 * Writes the input and judges the output, through the Java client. It shares no code with any job.
 * Takes one request a line on standard input, and answers each with one line. See bench/harness/driver.ts.
 */
public final class Main {
  private static final ObjectMapper JSON = new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);

  private record Request(String command, String topic, int partitions, String naming, String group, long eventCount) {}

  public static void main(String[] arguments) throws Exception {
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    try (var broker = new Broker(arguments[0])) {
      var checker = new Checker(broker);
      var nexmarkChecker = new NexmarkChecker(broker);
      for (String line; (line = requests.readLine()) != null; ) {
        System.out.println(JSON.writeValueAsString(reply(line, broker, checker, nexmarkChecker)));
      }
    }
  }

  private static Map<String, Object> reply(String line, Broker broker, Checker checker, NexmarkChecker nexmarkChecker) {
    try {
      return Map.of("result", execute(line, broker, checker, nexmarkChecker));
    } catch (Exception error) {
      return Map.of("error", error.toString());
    }
  }

  private static Object execute(String line, Broker broker, Checker checker, NexmarkChecker nexmarkChecker) throws Exception {
    Request request = JSON.readValue(line, Request.class);
    switch (request.command) {
      case "create" -> broker.create(request.topic, request.partitions);
      case "delete" -> broker.delete(request.naming);
      case "load" -> JSON.readValue(line, Load.class).run(broker);
      case "rules" -> JSON.readValue(line, Rules.class).run(broker);
      case "produce" -> JSON.readValue(line, Produce.class).run(broker);
      case "offsets" -> { return broker.stableOffsets(request.topic, request.partitions); }
      case "groupOffsets" -> { return broker.sumGroupOffsets(request.group, request.topic); }
      case "abort" -> { return broker.abortTransactions(request.topic, request.partitions); }
      case "expect" -> { return checker.expect(JSON.readValue(line, Question.class)); }
      case "check" -> { return checker.check(JSON.readValue(line, Checker.Observed.class)); }
      case "live" -> { return JSON.readValue(line, LiveFeed.class).run(broker); }
      case "loadNexmark" -> new NexmarkEvents(request.eventCount).load(broker, request.topic, request.partitions);
      case "checkNexmark" -> { return nexmarkChecker.check(JSON.readValue(line, NexmarkChecker.Request.class)); }
      default -> throw new IllegalArgumentException("No command " + request.command);
    }
    return true;
  }
}
