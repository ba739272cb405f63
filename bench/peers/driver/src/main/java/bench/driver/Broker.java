package bench.driver;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ListTransactionsOptions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.ProducerState;
import org.apache.kafka.clients.admin.TransactionListing;
import org.apache.kafka.clients.admin.TransactionState;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

final class Broker implements AutoCloseable {
  private final String address;
  private final Admin admin;
  private final KafkaConsumer<byte[], byte[]> watcher;

  Broker(String address) {
    this.address = address;
    admin = Admin.create(Map.of("bootstrap.servers", address));
    watcher = consumer();
  }

  /** Returns once every partition has a leader. Retention is off because event times lie in the past. */
  void create(String topic, int partitions) throws ExecutionException, InterruptedException {
    var settings = new NewTopic(topic, partitions, (short) 1).configs(Map.of("retention.ms", "-1"));
    admin.createTopics(List.of(settings)).all().get();
    stableOffsets(topic, partitions);
  }

  void delete(String naming) throws ExecutionException, InterruptedException {
    var topics = admin.listTopics().names().get().stream().filter(name -> name.contains(naming)).toList();
    admin.deleteTopics(topics).all().get();
  }

  /** How far a reader of committed records can get in each partition. */
  long[] stableOffsets(String topic, int count) {
    var partitions = partitions(topic, count);
    var offsets = watcher.endOffsets(partitions);
    return partitions.stream().mapToLong(offsets::get).toArray();
  }

  /** The sum of the offsets that `group` has committed in `topic`. */
  long sumGroupOffsets(String group, String topic) throws ExecutionException, InterruptedException {
    return admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get().entrySet().stream()
        .filter(entry -> entry.getKey().topic().equals(topic))
        .mapToLong(entry -> entry.getValue().offset())
        .sum();
  }

  /** Aborts the transactions that are open in a topic, and returns its stable offsets once those are its end offsets. */
  long[] abortTransactions(String topic, int count) throws ExecutionException, InterruptedException {
    for (List<Long> producerIds; !(producerIds = listProducersInTransaction(topic, count)).isEmpty(); Thread.sleep(50)) {
      var options = new ListTransactionsOptions().filterProducerIds(producerIds).filterStates(List.of(TransactionState.ONGOING));
      var transactions = admin.listTransactions(options).all().get();
      admin.fenceProducers(transactions.stream().map(TransactionListing::transactionalId).toList()).all().get();
    }
    return stableOffsets(topic, count);
  }

  KafkaConsumer<byte[], byte[]> readFromStart(String topic, int count) {
    var consumer = consumer();
    var partitions = partitions(topic, count);
    consumer.assign(partitions);
    partitions.forEach(partition -> consumer.seek(partition, 0));
    return consumer;
  }

  KafkaProducer<byte[], byte[]> producer(Map<String, Object> tuning) {
    var settings = new HashMap<>(tuning);
    settings.put("bootstrap.servers", address);
    return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
  }

  private List<Long> listProducersInTransaction(String topic, int count) throws ExecutionException, InterruptedException {
    return admin.describeProducers(partitions(topic, count)).all().get().values().stream()
        .flatMap(partition -> partition.activeProducers().stream())
        .filter(producer -> producer.currentTransactionStartOffset().isPresent())
        .map(ProducerState::producerId)
        .toList();
  }

  private KafkaConsumer<byte[], byte[]> consumer() {
    Map<String, Object> settings = Map.of(
        "bootstrap.servers", address,
        "isolation.level", "read_committed",
        "allow.auto.create.topics", false,
        "receive.buffer.bytes", -1,
        "max.poll.records", 10_000);
    return new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
  }

  private static List<TopicPartition> partitions(String topic, int count) {
    return IntStream.range(0, count).mapToObj(partition -> new TopicPartition(topic, partition)).toList();
  }

  @Override
  public void close() {
    watcher.close();
    admin.close();
  }
}
