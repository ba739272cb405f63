package bench.flink;

import bench.common.Settings;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Runs one job on a cluster within this process. */
public final class Main {
  public static void main(String[] arguments) throws Exception {
    Settings settings = Settings.fromEnvironment();
    var env = StreamExecutionEnvironment.createLocalEnvironment(settings.parallelism(), Configuration.fromMap(settings.flinkOptions()));
    var topics = new Topics(env, settings);
    if (settings.job().equals("postgres")) Postgres.write(topics.readings(), settings.postgres());
    else topics.write(switch (settings.job()) {
      case "alerts" -> Alerts.build(topics, settings.threshold(), true);
      case "breaches" -> Alerts.build(topics, settings.threshold(), false);
      case "transform" -> topics.invoices();
      case "history" -> topics.readings().keyBy(Event::id).process(new History(settings));
      case "windows" -> settings.gap() > 0
          ? EventTime.sessions(topics.timedReadings(), settings)
          : EventTime.sliding(topics.timedReadings(), settings);
      case "rules" -> topics.timedReadings().keyBy(Event::id).process(new WindowedRule(settings));
      case "join" -> EventTime.join(topics.timedReadings(), settings);
      default -> throw new IllegalArgumentException("No job " + settings.job());
    });
    env.execute(settings.name());
  }
}
