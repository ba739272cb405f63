SELECT auction, bidder, price, `dateTime`, extra
FROM (
  SELECT *, ROW_NUMBER() OVER (
    PARTITION BY window_start, window_end ORDER BY price DESC, `dateTime`, bidder, auction
  ) AS rowNumber
  FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(rowtime), INTERVAL '10' SECOND))
)
WHERE rowNumber <= 1
