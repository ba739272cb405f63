SELECT a.*, b.bidder, b.price, b.`dateTime` AS bidTime, b.extra AS bidExtra
FROM bids b JOIN auctions a ON b.auction = a.id
WHERE a.category = 10
