# Turnwatch on PostgreSQL and Redis. docs/deployment.md has the steps.
name: turnwatch

x-turnwatch: &turnwatch
  build: .
  init: true
  environment:
    DATABASE_URL: postgresql://turnwatch:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/turnwatch
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    TURNWATCH_SECRET_KEY: ${TURNWATCH_SECRET_KEY:?set it in .env}
    TURNWATCH_CONFIG: /etc/turnwatch.toml
    TURNWATCH_PUBLIC_URL: ${TURNWATCH_PUBLIC_URL:-http://127.0.0.1:8000}
    # These are passed on when they are set. Add the variables that your settings file names.
    TURNWATCH_BEHIND_PROXY:
    ANTHROPIC_API_KEY:
    AWS_BEARER_TOKEN_BEDROCK:
    AWS_REGION:
    GEMINI_API_KEY:
    OPENAI_API_KEY:
  volumes:
    - ${TURNWATCH_CONFIG:-./docs/examples/turnwatch.toml}:/etc/turnwatch.toml:ro
    # Projects, clones and snapshots. Any worker goes on with a session, and the web keeps its work.
    - workspaces:/workspaces

x-after-migration: &after-migration
  restart: unless-stopped
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: turnwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the image's first-run setup does not yet answer.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, turnwatch]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    # No volume: the database is the truth, and losing Redis loses no work.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30

  migrate:
    <<: *turnwatch
    command: [turnwatch, prepare]
    depends_on:
      postgres:
        condition: service_healthy

  web:
    <<: [*turnwatch, *after-migration]
    command: [turnwatch, web, --host, 0.0.0.0, --port, "8000"]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen("http://127.0.0.1:8000/healthz", timeout=15)
      interval: 10s
      timeout: 20s
      start_period: 30s

  worker:
    <<: [*turnwatch, *after-migration]
    command: [turnwatch, worker]
    # Longer than runner.shutdown_grace_seconds, so that the worker settles its own turns.
    stop_grace_period: 30s
    # The sandbox makes namespaces, which Docker forbids without these. See docs/sandbox.md.
    # security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    healthcheck:
      test: [CMD, turnwatch, worker, --check]
      interval: 30s
      timeout: 20s
      start_period: 30s

volumes:
  postgres:
  workspaces:
