import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Kafka's Java client, driven by java-client.ts: a JSON request a line, a JSON reply to each. Bytes are base64. */
public class JavaClient {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final List<KafkaProducer<byte[], byte[]>> producers = new ArrayList<>();

  public static void main(String[] args) throws IOException {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      ObjectNode reply = JSON.createObjectNode();
      try {
        reply.putPOJO("result", handle(JSON.readTree(line)));
      } catch (Exception error) {
        reply.put("error", error.toString());
      }
      System.out.write(JSON.writeValueAsBytes(reply));
      System.out.println();
    }
    // Open transactions stay open, as after a crash.
    Runtime.getRuntime().halt(0);
  }

  private static Object handle(JsonNode request) throws Exception {
    String action = request.get("action").asText();
    if (action.equals("open")) return open(config(request));
    if (action.equals("consume")) return consume(config(request), request.get("topic").asText());
    var producer = producers.get(request.get("producer").asInt());
    if (action.equals("send")) return send(producer, request.get("topic").asText(), request.get("records"));
    switch (action) {
      case "begin" -> producer.beginTransaction();
      case "commit" -> producer.commitTransaction();
      case "abort" -> producer.abortTransaction();
      default -> throw new IllegalArgumentException(action);
    }
    return null;
  }

  private static Properties config(JsonNode request) {
    var config = new Properties();
    request.get("config").properties().forEach(entry -> config.put(entry.getKey(), entry.getValue().asText()));
    return config;
  }

  private static int open(Properties config) {
    var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
    if (config.containsKey("transactional.id")) producer.initTransactions();
    producers.add(producer);
    return producers.size() - 1;
  }

  private static ArrayNode send(KafkaProducer<byte[], byte[]> producer, String topic, JsonNode records)
      throws Exception {
    List<Future<RecordMetadata>> sent = new ArrayList<>();
    for (JsonNode each : records) {
      Integer partition = each.has("partition") ? each.get("partition").asInt() : null;
      Long timestamp = each.has("timestamp") ? each.get("timestamp").asLong() : null;
      var record = new ProducerRecord<>(
          topic, partition, timestamp, each.path("key").binaryValue(), each.path("value").binaryValue());
      for (JsonNode header : each.path("headers")) {
        record.headers().add(header.get(0).asText(), header.get(1).binaryValue());
      }
      sent.add(producer.send(record));
    }
    producer.flush();
    ArrayNode positions = JSON.createArrayNode();
    for (var each : sent) {
      positions.addObject().put("partition", each.get().partition()).put("offset", each.get().offset());
    }
    return positions;
  }

  private static ArrayNode consume(Properties config, String topic) {
    try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      var partitions =
          consumer.partitionsFor(topic).stream().map(each -> new TopicPartition(topic, each.partition())).toList();
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
      ArrayNode records = JSON.createArrayNode();
      while (partitions.stream().anyMatch(each -> consumer.position(each) < ends.get(each))) {
        consumer.poll(Duration.ofMillis(50)).forEach(record -> describe(record, records.addObject()));
      }
      return records;
    }
  }

  private static void describe(ConsumerRecord<byte[], byte[]> record, ObjectNode into) {
    into.put("partition", record.partition()).put("offset", record.offset()).put("timestamp", record.timestamp());
    into.put("key", record.key()).put("value", record.value());
    ArrayNode headers = into.putArray("headers");
    record.headers().forEach(header -> headers.addArray().add(header.key()).add(header.value()));
  }
}
