package bench.common;

import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;

/** The transform: an order becomes an invoice. */
public final class Orders {
  public record Address(String street, String city, String country) {}

  public record Customer(String name, String email, Address address) {}

  public record Item(String sku, String title, int quantity, int cents, List<String> tags) {}

  public record Order(String id, long ts, Customer customer, List<Item> items, String note) {}

  public record Line(String sku, String title, int cents, List<String> tags) {}

  public record Invoice(String id, long ts, Customer billTo, List<Line> lines, long cents, String note) {}

  private static final ObjectReader READER = Outputs.JSON.readerFor(Order.class);

  private Orders() {}

  public static Invoice toInvoice(byte[] json) {
    Order order = parse(json);
    List<Line> lines = new ArrayList<>(order.items.size());
    long total = 0;
    for (Item item : order.items) {
      int cents = item.quantity * item.cents;
      lines.add(new Line(item.sku, item.title, cents, item.tags));
      total += cents;
    }
    return new Invoice(order.id, order.ts, order.customer, lines, total, order.note);
  }

  private static Order parse(byte[] json) {
    try {
      return READER.readValue(json);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
