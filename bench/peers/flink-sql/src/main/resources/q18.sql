SELECT auction, bidder, price, `dateTime`, extra
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY rowtime DESC) AS rowNumber FROM bids)
WHERE rowNumber <= 1
