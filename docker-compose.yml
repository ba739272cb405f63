# Servers for development, reachable from this machine only:
#   KAFKA_BROKERS=127.0.0.1:9092
#   REDIS_URL=redis://127.0.0.1:6379
#   SCHEMA_REGISTRY_URL=http://127.0.0.1:8081/apis/ccompat/v6
#   POSTGRES_URL=postgres://postgres:millrace@127.0.0.1:5432/postgres
#   ALERTMANAGER_URL=http://127.0.0.1:9093 (started only by name: docker compose up alertmanager)
# Other containers of this project reach the broker at kafka:29092.
services:
  kafka:
    image: apache/kafka:4.4.0
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: NETWORK
      KAFKA_LISTENERS: HOST://:9092,NETWORK://:29092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},NETWORK://kafka:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,NETWORK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 3
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 3
      KAFKA_TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS: 500
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS: 1000
      KAFKA_LOG_CLEANER_BACKOFF_MS: 500
      KAFKA_LOG_RETENTION_MS: -1
    healthcheck:
      test: /opt/kafka/bin/kafka-cluster.sh cluster-id --bootstrap-server kafka:29092
      interval: 10s
      timeout: 30s
      retries: 12

  redis:
    image: redis:8-alpine
    command: [redis-server, --save, '']
    ports:
      - 127.0.0.1:${REDIS_PORT:-6379}:6379
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      timeout: 5s
      retries: 30

  schema-registry:
    image: apicurio/apicurio-registry-mem:2.3.1.Final
    ports:
      - 127.0.0.1:${SCHEMA_REGISTRY_PORT:-8081}:8080
    healthcheck:
      test: [CMD, curl, --fail, --silent, 'http://localhost:8080/apis/ccompat/v6/subjects']
      interval: 5s
      timeout: 10s
      retries: 24

  postgres:
    image: postgres:18-alpine
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    environment:
      POSTGRES_PASSWORD: millrace
    healthcheck:
      # Over TCP, since the image first runs a temporary server that has only a Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      timeout: 5s
      retries: 30

  alertmanager:
    image: prom/alertmanager:latest
    profiles: [alertmanager]
    ports:
      - 127.0.0.1:${ALERTMANAGER_PORT:-9093}:9093
    configs:
      - source: alertmanager
        target: /etc/alertmanager/alertmanager.yml
    healthcheck:
      test: [CMD, wget, --quiet, --spider, 'http://127.0.0.1:9093/-/ready']
      interval: 2s
      timeout: 5s
      retries: 30

configs:
  alertmanager:
    content: |
      global:
        resolve_timeout: ${ALERTMANAGER_RESOLVE_TIMEOUT:-5m}
      route:
        receiver: none
      receivers:
        - name: none
