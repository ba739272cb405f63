SELECT
  1000 * CAST(TIMESTAMPDIFF(SECOND, TIMESTAMP '1970-01-01 00:00:00', window_start) AS BIGINT) AS windowStart,
  auction,
  bidCount
FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY bidCount DESC, auction) AS rowNumber
  FROM (
    SELECT window_start, window_end, auction, COUNT(*) AS bidCount
    FROM TABLE(HOP(TABLE bids, DESCRIPTOR(rowtime), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
    GROUP BY window_start, window_end, auction
  )
)
WHERE rowNumber <= 1
