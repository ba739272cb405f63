# Kafka and Redis for development, reachable from this machine only.
services:
  kafka:
    image: apache/kafka:4.4.0
    ports:
      - 127.0.0.1:9092:9092
    # It turns healthy once the job's topics exist.
    healthcheck:
      test: >-
        for topic in payments payments-dead alerts 'rules --config cleanup.policy=compact'; do
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server localhost:9092 --create --if-not-exists --topic $$topic || exit 1;
        done
      interval: 5m
      start_period: 2m
      start_interval: 2s
      timeout: 1m

  redis:
    image: redis:8-alpine
    ports:
      - 127.0.0.1:6379:6379
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
