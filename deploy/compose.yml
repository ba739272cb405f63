# Three members of one cluster, running the alert job beside the development services:
#   docker compose -f deploy/compose.yml --profile cluster up --build
# Change their number at any time with --scale worker=N.
include:
  - ../docker-compose.yml

services:
  topics:
    profiles: [cluster]
    image: apache/kafka:4.4.0
    depends_on:
      kafka: { condition: service_healthy }
    entrypoint:
      - sh
      - -ec
      - |
        for topic in readings:6 rules:1 alerts:6 readings-dead:1; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:29092 --create --if-not-exists \
            --topic "$${topic%:*}" --partitions "$${topic#*:}"
        done

  worker:
    profiles: [cluster]
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [run, examples/water-alerts/kafka.ts, --cluster]
    environment:
      MILLRACE_BROKERS: kafka:29092
      MILLRACE_STATE: redis://redis:6379
      MILLRACE_CHECKPOINTS: kafka
      MILLRACE_PARALLELISM: 6
      MILLRACE_THREADS: 2
    depends_on:
      topics: { condition: service_completed_successfully }
      redis: { condition: service_healthy }
    deploy:
      replicas: 3
    restart: on-failure
