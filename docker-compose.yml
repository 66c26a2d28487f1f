# Troupe beside a hub instead of in it. See docs/install.md.
name: troupe

services:
  troupe:
    build: .
    image: troupe:0.1.0
    pull_policy: build
    # It must be able to read the kubeconfig.
    user: ${TROUPE_USER:-1000:1000}
    environment:
      TROUPE_KUBECONFIG: /run/secrets/hub
      TROUPE_REDIS: redis://redis:6379
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    secrets: [hub]
    # Docker picks a port for each replica: `docker compose port troupe 8080`.
    ports: ['127.0.0.1::8080']
    deploy:
      replicas: 3
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    init: true
    restart: unless-stopped
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8080/readyz').then((reply) => process.exit(reply.ok ? 0 : 1))"]
      interval: 10s
      start_period: 30s
    depends_on:
      redis:
        condition: service_healthy

  redis:
    image: redis:8-alpine
    command: [redis-server, --save, '', --appendonly, 'no', --maxmemory-policy, noeviction]
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

  jaeger:
    image: jaegertracing/all-in-one:1.62.0
    environment:
      COLLECTOR_OTLP_HTTP_HOST_PORT: 0.0.0.0:4318
      MEMORY_MAX_TRACES: '50000'
    ports: ['127.0.0.1:16686:16686']
    restart: unless-stopped

secrets:
  hub:
    file: ${HUB_KUBECONFIG:-./hub.kubeconfig}
