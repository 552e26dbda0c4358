# Two controllers on PostgreSQL and an object store, behind a proxy that gets its own certificate.
#
#   FARM_HOST=farm.example.org POSTGRES_PASSWORD=... S3_SECRET=... docker compose up -d
#   docker compose exec controller-1 cat /var/lib/gfxfarm/admin.token
name: gfxfarm

x-controller: &controller
  build: {context: ../.., dockerfile: deploy/Containerfile}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  ulimits: {nofile: 65536}
  # Shared, so that admin.token is found whichever starts first.
  volumes: ["state:/var/lib/gfxfarm"]
  environment:
    GFXFARM_DATABASE: postgres://gfxfarm:${POSTGRES_PASSWORD:?use letters and digits}@postgres/gfxfarm
    GFXFARM_BLOBS: s3://gfxfarm
    AWS_ENDPOINT: http://objects:8333
    AWS_ALLOW_HTTP: "true"
    AWS_ACCESS_KEY_ID: gfxfarm
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?}
  depends_on:
    postgres: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}

services:
  controller-1: *controller
  controller-2: *controller

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: gfxfarm
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, gfxfarm]
      interval: 2s
      retries: 30

  objects:
    image: chrislusf/seaweedfs:3.97
    restart: unless-stopped
    command: [server, -s3, -dir=/data, -volume.max=0, -master.volumeSizeLimitMB=1024]
    environment:
      AWS_ACCESS_KEY_ID: gfxfarm
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?}
    volumes: ["objects:/data"]

  # Makes the bucket unless it is there, once the store answers.
  bucket:
    image: curlimages/curl:8.15.0
    depends_on: [objects]
    environment:
      S3_SECRET: ${S3_SECRET:?}
    entrypoint:
      - sh
      - -c
      - |
        s3() { curl -sf --aws-sigv4 aws:amz:us-east-1:s3 -u "gfxfarm:$$S3_SECRET" "$$@" http://objects:8333/gfxfarm; }
        until s3 --head || s3 -X PUT; do sleep 1; done

  proxy:
    image: caddy:2
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    ulimits: {nofile: 65536}
    environment:
      FARM_HOST: ${FARM_HOST:?the name that agents and people will use}
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "certificates:/data"]

volumes:
  certificates:
  database:
  objects:
  state:
