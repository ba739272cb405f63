package bench.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import bench.common.Orders;
import bench.common.Reading;
import bench.common.ReadingDecoder;
import bench.common.Settings;
import java.io.Serializable;
import java.time.Duration;
import java.util.Properties;
import java.util.function.Function;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.DeserializationSchema.InitializationContext;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** The Kafka ends of every job. */
record Topics(StreamExecutionEnvironment env, Settings settings) {
  DataStream<Event> readings() {
    return readings(WatermarkStrategy.noWatermarks());
  }

  /** Alignment keeps one reader from running far ahead and filling the state with open windows. */
  DataStream<Event> timedReadings() {
    return readings(WatermarkStrategy.<Event>forMonotonousTimestamps()
        .withTimestampAssigner((event, previous) -> event.ts())
        .withWatermarkAlignment("readings", Duration.ofMinutes(2), Duration.ofMillis(200)));
  }

  DataStream<Tuple2<String, Integer>> rules() {
    TypeInformation<Tuple2<String, Integer>> type = Types.TUPLE(Types.STRING, Types.INT);
    return read(settings.rules(), WatermarkStrategy.noWatermarks(), type, () -> record ->
        Tuple2.of(new String(record.key(), UTF_8), Integer.valueOf(new String(record.value(), UTF_8))))
        .setParallelism(1);
  }

  DataStream<Output> invoices() {
    return read(settings.input(), WatermarkStrategy.noWatermarks(), TypeInformation.of(Output.class), () -> record -> {
      Orders.Invoice invoice = Orders.toInvoice(record.value());
      return new Output(invoice.id(), invoice);
    });
  }

  void write(DataStream<Output> outputs) {
    var producer = new Properties();
    producer.putAll(settings.producerTuning());
    outputs.sinkTo(KafkaSink.<Output>builder()
        .setBootstrapServers(settings.brokers())
        .setKafkaProducerConfig(producer)
        .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
        .setTransactionalIdPrefix(settings.name())
        .setTransactionNamingStrategy(TransactionNamingStrategy.POOLING)
        .setRecordSerializer(KafkaRecordSerializationSchema.<Output>builder()
            .setTopic(settings.output())
            .setKeySerializationSchema(new Key())
            .setValueSerializationSchema(new Value())
            .build())
        .build());
  }

  private DataStream<Event> readings(WatermarkStrategy<Event> watermarks) {
    boolean isAvro = settings.readsAvro();
    return read(settings.input(), watermarks, TypeInformation.of(Event.class), () -> {
      var decoder = new ReadingDecoder(isAvro);
      return record -> {
        Reading reading = decoder.decode(record.value());
        return new Event(reading.id(), reading.ts(), reading.vc());
      };
    });
  }

  private <T> DataStreamSource<T> read(
      String topic, WatermarkStrategy<T> watermarks, TypeInformation<T> type, DecoderFactory<T> decoders) {
    var consumer = new Properties();
    consumer.putAll(settings.consumerTuning());
    var source = KafkaSource.<T>builder()
        .setProperties(consumer)
        .setBootstrapServers(settings.brokers())
        .setTopics(topic)
        .setStartingOffsets(OffsetsInitializer.earliest())
        .setDeserializer(new Schema<>(type, decoders))
        .build();
    return env.fromSource(source, watermarks, topic);
  }

  private static final class Key implements SerializationSchema<Output> {
    @Override
    public byte[] serialize(Output output) {
      return output.f0.getBytes(UTF_8);
    }
  }

  private static final class Value implements SerializationSchema<Output> {
    @Override
    public byte[] serialize(Output output) {
      return output.f1;
    }
  }

  private interface DecoderFactory<T> extends Serializable {
    Function<ConsumerRecord<byte[], byte[]>, T> create();
  }

  private static final class Schema<T> implements KafkaRecordDeserializationSchema<T> {
    private final TypeInformation<T> type;
    private final DecoderFactory<T> decoders;
    private transient Function<ConsumerRecord<byte[], byte[]>, T> decoder;

    Schema(TypeInformation<T> type, DecoderFactory<T> decoders) {
      this.type = type;
      this.decoders = decoders;
    }

    @Override
    public void open(InitializationContext context) {
      decoder = decoders.create();
    }

    @Override
    public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<T> out) {
      out.collect(decoder.apply(record));
    }

    @Override
    public TypeInformation<T> getProducedType() {
      return type;
    }
  }
}
