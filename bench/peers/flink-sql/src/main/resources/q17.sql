SELECT
  auction,
  `dateTime` / 86400000 AS `day`,
  COUNT(*) AS totalBids,
  COUNT(*) FILTER (WHERE price < 10000) AS lowBids,
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middleBids,
  COUNT(*) FILTER (WHERE price >= 1000000) AS highBids,
  MIN(price) AS minPrice,
  MAX(price) AS maxPrice,
  AVG(price) AS averagePrice,
  SUM(price) AS sumPrice
FROM bids
GROUP BY auction, `dateTime` / 86400000
