# The server, behind TLS, with PostgreSQL and Valkey. docs/deployment.md says what .env must hold.
name: kernel-zoo

x-zoo: &zoo
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  init: true
  env_file: .env
  environment:
    CELERY_BROKER_URL: redis://:${BROKER_PASSWORD:?set it in .env}@broker:6379/0
    DATABASE_URL: postgres://zoo:${POSTGRES_PASSWORD:?set it in .env}@database/zoo
    ZOO_KERNEL_PATH: /kernels
  volumes:
    - data:/data
    - ${ZOO_KERNELS:-./kernels}:/kernels:ro

services:
  web:
    <<: *zoo
    depends_on:
      database: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/')"]
      interval: 10s
      start_period: 60s

  # After web, which creates and migrates the tables.
  tasks:
    <<: *zoo
    command: celery -A leaderboard.site.celery worker --concurrency 1
    depends_on:
      web: {condition: service_healthy}

  beat:
    <<: *zoo
    command: celery -A leaderboard.site.celery beat --schedule /data/beat-schedule

  proxy:
    image: caddy:2
    restart: unless-stopped
    environment:
      ZOO_PUBLIC_URL: ${ZOO_PUBLIC_URL:?set it in .env}
      ZOO_UPSTREAM: web:8000
    ports: ["80:80", "443:443"]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: zoo
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      # Over TCP, which the image keeps closed while it sets the database up.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, zoo]
      interval: 5s
      start_period: 60s
    volumes:
      - database:/var/lib/postgresql/data

  # Nothing is saved, as the server sends a lost message again.
  broker:
    image: valkey/valkey:8
    restart: unless-stopped
    command: [valkey-server, --save, "", --requirepass, "${BROKER_PASSWORD}"]
    ports: ["${BROKER_ADDRESS:-127.0.0.1}:6379:6379"]

volumes:
  certificates:
  data:
  database:
