SELECT category, AVG(winningPrice) AS averagePrice
FROM (
  SELECT a.category, MAX(b.price) AS winningPrice
  FROM auctions a JOIN bids b ON a.id = b.auction AND b.`dateTime` BETWEEN a.`dateTime` AND a.expires
  GROUP BY a.id, a.category
)
GROUP BY category
