SELECT id, itemName, description, initialBid, reserve, `dateTime`, expires, seller, category, extra,
  bidder, price, bidTime, bidExtra
FROM (
  SELECT a.*, b.bidder, b.price, b.`dateTime` AS bidTime, b.extra AS bidExtra,
    ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.`dateTime`, b.bidder) AS rowNumber
  FROM auctions a JOIN bids b ON a.id = b.auction AND b.`dateTime` BETWEEN a.`dateTime` AND a.expires
)
WHERE rowNumber <= 1
