SELECT bidder, COUNT(*) AS bidCount, MIN(`dateTime`) AS windowStart, MAX(`dateTime`) + 10000 AS windowEnd
FROM TABLE(SESSION(TABLE bids PARTITION BY bidder, DESCRIPTOR(rowtime), INTERVAL '10' SECOND))
GROUP BY bidder, window_start, window_end
