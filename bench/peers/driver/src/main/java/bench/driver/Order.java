package bench.driver;

import java.util.StringJoiner;

/** About a kilobyte of nested JSON in several scripts, and the invoice that it should become. */
record Order(Dataset data, int index) {
  private static final int ITEMS = 5;
  private static final String[] WORDS = {
    "valve", "Größe", "crème", "señal", "насос", "水位計", "flow", "mètre", "gasket", "Ølkran", "παροχή", "steel",
    "ポンプ", "filter", "çelik", "brass", "pressure", "수도", "gauge", "łącznik", "copper", "hose", "💧", "seal",
  };

  String json() {
    var items = new StringJoiner(",");
    for (int item = 0; item < ITEMS; item++) {
      items.add(item(item, "\"quantity\":" + quantity(item) + ",\"cents\":" + cents(item)));
    }
    return document("\"customer\":" + customer() + ",\"items\":[" + items + "]");
  }

  String invoiceJson() {
    var lines = new StringJoiner(",");
    long total = 0;
    for (int item = 0; item < ITEMS; item++) {
      long cents = quantity(item) * cents(item);
      lines.add(item(item, "\"cents\":" + cents));
      total += cents;
    }
    return document("\"billTo\":" + customer() + ",\"lines\":[" + lines + "],\"cents\":" + total);
  }

  private String document(String fields) {
    return "{\"id\":\"" + Dataset.id(data.key(index)) + "\",\"ts\":" + data.ts(index) + "," + fields
        + ",\"note\":\"" + words(2, 12) + "\\n\\\"" + words(3, 10) + "\\\"\"}";
  }

  private String customer() {
    return "{\"name\":\"" + words(4, 2) + "\",\"email\":\"user" + index + "@example.com\",\"address\":{\"street\":\""
        + words(5, 3) + "\",\"city\":\"" + words(6, 1) + "\",\"country\":\"" + words(7, 1) + "\"}}";
  }

  private String item(int item, String amounts) {
    return "{\"sku\":\"SKU-" + Dataset.random(index, 10 + item) % 1_000_000 + "\",\"title\":\"" + words(20 + item, 5)
        + "\"," + amounts + ",\"tags\":[\"" + words(30 + item, 1) + "\",\"" + words(40 + item, 1) + "\"]}";
  }

  private long quantity(int item) {
    return 1 + Dataset.random(index, 50 + item) % 9;
  }

  private long cents(int item) {
    return Dataset.random(index, 60 + item) % 50_000;
  }

  private String words(int stream, int count) {
    var text = new StringJoiner(" ");
    long digits = Dataset.random(index, stream);
    for (int word = 0; word < count; word++, digits /= WORDS.length) text.add(WORDS[(int) (digits % WORDS.length)]);
    return text.toString();
  }
}
