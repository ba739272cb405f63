package bench.streams;

import bench.common.Settings;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.state.Stores;

final class KeyedStores {
  private KeyedStores() {}

  /** The cache pays in memory too: a key goes to the changelog once per commit, not once per record. */
  static <V> void add(StreamsBuilder builder, Settings settings, String name, Serde<V> values) {
    var supplier = settings.onRocksDb() ? Stores.persistentKeyValueStore(name) : Stores.inMemoryKeyValueStore(name);
    builder.addStateStore(Stores.keyValueStoreBuilder(supplier, Serdes.String(), values).withCachingEnabled());
  }
}
