package bench.driver;

import bench.driver.NexmarkEvents.Auction;
import bench.driver.NexmarkEvents.Bid;
import bench.driver.NexmarkEvents.Person;
import com.fasterxml.jackson.annotation.JsonUnwrapped;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Consumer;

/** Computes the rows of each Nexmark query with plain loops. `emit` gets each as a value that Jackson can write. */
record NexmarkAnswers(NexmarkEvents events, Consumer<Object> emit) {
  private static final long WINDOW_MS = 10_000;
  private static final long SLIDE_MS = 2000;
  private static final long DAY_MS = 86_400_000;
  private static final List<String> PRICE_BANDS = List.of("low", "middle", "high");
  private static final Comparator<Bid> BEST_FIRST = Comparator.comparingLong(Bid::price).reversed()
      .thenComparingLong(Bid::dateTime).thenComparingLong(Bid::bidder).thenComparingLong(Bid::auction);

  private record Pair(long first, long second) {}

  private record JoinedRow(@JsonUnwrapped Auction auction, long bidder, long price, long bidTime, String bidExtra) {}

  void compute(String query) {
    switch (query) {
      case "q1" -> forEachBid(bid ->
          emit.accept(new Bid(bid.auction(), bid.bidder(), bid.price() * 908 / 1000, bid.dateTime(), bid.extra())));
      case "q2" -> forEachBid(bid -> {
        if (bid.auction() % 123 == 0) emit.accept(Map.of("auction", bid.auction(), "price", bid.price()));
      });
      case "q3" -> emitLocalAuctions();
      case "q4" -> emitCategoryAverages();
      case "q5" -> emitHotAuctions();
      case "q7" -> emitHighestBids();
      case "q8" -> emitNewSellers();
      case "q9" -> {
        var auctions = readAuctions();
        findWinningBids(auctions).forEach((id, bid) -> emitJoined(auctions.get(id), bid));
      }
      case "q11" -> emitSessions();
      case "q15" -> emitDailyStatistics();
      case "q17" -> emitAuctionStatistics();
      case "q18" -> {
        var lastBids = new HashMap<Pair, Bid>();
        forEachBid(bid -> lastBids.put(new Pair(bid.bidder(), bid.auction()), bid));
        lastBids.values().forEach(emit);
      }
      case "q19" -> emitTopBids();
      case "q20" -> {
        var auctions = readAuctions();
        forEachBid(bid -> {
          Auction auction = auctions.get(bid.auction());
          if (auction != null && auction.category() == 10) emitJoined(auction, bid);
        });
      }
      default -> throw new IllegalArgumentException("No query " + query);
    }
  }

  private void emitJoined(Auction auction, Bid bid) {
    emit.accept(new JoinedRow(auction, bid.bidder(), bid.price(), bid.dateTime(), bid.extra()));
  }

  private void emitLocalAuctions() {
    var persons = new HashMap<Long, Person>();
    events.forEach(Person.class, person -> persons.put(person.id(), person));
    events.forEach(Auction.class, auction -> {
      Person seller = persons.get(auction.seller());
      if (auction.category() != 10 || seller == null || !List.of("OR", "ID", "CA").contains(seller.state())) return;
      emit.accept(Map.of("name", seller.name(), "city", seller.city(), "state", seller.state(), "auction", auction.id()));
    });
  }

  private void emitCategoryAverages() {
    var auctions = readAuctions();
    var prices = new HashMap<Long, LongSummaryStatistics>();
    findWinningBids(auctions).forEach((id, bid) ->
        prices.computeIfAbsent(auctions.get(id).category(), _ -> new LongSummaryStatistics()).accept(bid.price()));
    prices.forEach((category, each) -> emit.accept(Map.of("category", category, "averagePrice", each.getSum() / each.getCount())));
  }

  private void emitHotAuctions() {
    var countsByWindow = new HashMap<Long, TreeMap<Long, Long>>();
    forEachBid(bid -> {
      for (long start = roundDown(bid.dateTime(), SLIDE_MS); start + WINDOW_MS > bid.dateTime(); start -= SLIDE_MS) {
        countsByWindow.computeIfAbsent(start, _ -> new TreeMap<>()).merge(bid.auction(), 1L, Long::sum);
      }
    });
    countsByWindow.forEach((start, counts) -> {
      var hottest = counts.firstEntry();
      for (var entry : counts.entrySet()) if (entry.getValue() > hottest.getValue()) hottest = entry;
      emit.accept(Map.of("windowStart", start, "auction", hottest.getKey(), "bidCount", hottest.getValue()));
    });
  }

  private void emitHighestBids() {
    var highest = new HashMap<Long, Bid>();
    forEachBid(bid -> highest.merge(roundDown(bid.dateTime(), WINDOW_MS), bid, NexmarkAnswers::selectBetter));
    highest.values().forEach(emit);
  }

  private void emitNewSellers() {
    var sellers = new HashSet<Pair>();
    events.forEach(Auction.class, auction -> sellers.add(new Pair(auction.seller(), roundDown(auction.dateTime(), WINDOW_MS))));
    events.forEach(Person.class, person -> {
      long start = roundDown(person.dateTime(), WINDOW_MS);
      if (sellers.contains(new Pair(person.id(), start))) emit.accept(Map.of("id", person.id(), "name", person.name(), "windowStart", start));
    });
  }

  private void emitSessions() {
    var sessions = new HashMap<Long, LongSummaryStatistics>();
    forEachBid(bid -> {
      var times = sessions.get(bid.bidder());
      if (times != null && bid.dateTime() - times.getMax() > WINDOW_MS) emitSession(bid.bidder(), sessions.remove(bid.bidder()));
      sessions.computeIfAbsent(bid.bidder(), _ -> new LongSummaryStatistics()).accept(bid.dateTime());
    });
    sessions.forEach(this::emitSession);
  }

  private void emitSession(long bidder, LongSummaryStatistics times) {
    emit.accept(Map.of(
        "bidder", bidder, "bidCount", times.getCount(), "windowStart", times.getMin(), "windowEnd", times.getMax() + WINDOW_MS));
  }

  private void emitDailyStatistics() {
    var bidCounts = new HashMap<Long, Map<String, Long>>();
    var distinctIds = new HashMap<Long, Map<String, Set<Long>>>();
    forEachBid(bid -> {
      long day = bid.dateTime() / DAY_MS;
      var ids = distinctIds.computeIfAbsent(day, _ -> new HashMap<>());
      for (String band : List.of("total", getPriceBand(bid))) {
        bidCounts.computeIfAbsent(day, _ -> new HashMap<>()).merge(band, 1L, Long::sum);
        ids.computeIfAbsent(band + "Bidders", _ -> new HashSet<>()).add(bid.bidder());
        ids.computeIfAbsent(band + "Auctions", _ -> new HashSet<>()).add(bid.auction());
      }
    });
    bidCounts.forEach((day, counts) -> {
      var row = new HashMap<String, Number>(Map.of("day", day));
      for (String band : List.of("total", "low", "middle", "high")) {
        row.put(band + "Bids", counts.getOrDefault(band, 0L));
        for (String name : List.of(band + "Bidders", band + "Auctions")) row.put(name, distinctIds.get(day).getOrDefault(name, Set.of()).size());
      }
      emit.accept(row);
    });
  }

  private void emitAuctionStatistics() {
    var prices = new HashMap<Pair, LongSummaryStatistics>();
    var bandCounts = new HashMap<Pair, long[]>();
    forEachBid(bid -> {
      var key = new Pair(bid.auction(), bid.dateTime() / DAY_MS);
      prices.computeIfAbsent(key, _ -> new LongSummaryStatistics()).accept(bid.price());
      bandCounts.computeIfAbsent(key, _ -> new long[PRICE_BANDS.size()])[PRICE_BANDS.indexOf(getPriceBand(bid))]++;
    });
    prices.forEach((key, each) -> {
      var row = new HashMap<>(Map.of(
          "auction", key.first(), "day", key.second(), "totalBids", each.getCount(), "minPrice", each.getMin(),
          "maxPrice", each.getMax(), "averagePrice", each.getSum() / each.getCount(), "sumPrice", each.getSum()));
      for (String band : PRICE_BANDS) row.put(band + "Bids", bandCounts.get(key)[PRICE_BANDS.indexOf(band)]);
      emit.accept(row);
    });
  }

  private void emitTopBids() {
    var topBids = new HashMap<Long, List<Bid>>();
    forEachBid(bid -> {
      var bids = topBids.computeIfAbsent(bid.auction(), _ -> new ArrayList<>());
      bids.add(bid);
      bids.sort(BEST_FIRST);
      if (bids.size() > 10) bids.removeLast();
    });
    for (var bids : topBids.values()) {
      for (int index = 0; index < bids.size(); index++) {
        Bid bid = bids.get(index);
        emit.accept(Map.of(
            "auction", bid.auction(), "bidder", bid.bidder(), "price", bid.price(), "dateTime", bid.dateTime(),
            "extra", bid.extra(), "rank", index + 1));
      }
    }
  }

  private Map<Long, Bid> findWinningBids(Map<Long, Auction> auctions) {
    var winners = new HashMap<Long, Bid>();
    forEachBid(bid -> {
      Auction auction = auctions.get(bid.auction());
      if (auction == null || bid.dateTime() < auction.dateTime() || bid.dateTime() > auction.expires()) return;
      winners.merge(auction.id(), bid, NexmarkAnswers::selectBetter);
    });
    return winners;
  }

  private Map<Long, Auction> readAuctions() {
    var auctions = new HashMap<Long, Auction>();
    events.forEach(Auction.class, auction -> auctions.put(auction.id(), auction));
    return auctions;
  }

  private void forEachBid(Consumer<Bid> action) {
    events.forEach(Bid.class, action);
  }

  private static Bid selectBetter(Bid first, Bid second) {
    return BEST_FIRST.compare(second, first) < 0 ? second : first;
  }

  private static String getPriceBand(Bid bid) {
    return bid.price() < 10_000 ? "low" : bid.price() < 1_000_000 ? "middle" : "high";
  }

  private static long roundDown(long time, long unit) {
    return time - time % unit;
  }
}
