# Orthanc with Reliomics behind it. docs/pacs.md is the guide.
#
#     ORTHANC_PASSWORD=... docker compose up --build
#
# Both published ports are bound to the loopback interface.
name: reliomics

services:
  orthanc:
    image: orthancteam/orthanc
    restart: unless-stopped
    ports:
      - 127.0.0.1:8042:8042
      - 127.0.0.1:4242:4242
    environment:
      ORTHANC__REGISTERED_USERS: '{"admin": "${ORTHANC_PASSWORD:?set ORTHANC_PASSWORD to a password of your choice}"}'
    volumes:
      - ./deploy/orthanc.json:/etc/orthanc/orthanc.json:ro
      - ./deploy/forward.lua:/etc/orthanc/forward.lua:ro
      - archive:/var/lib/orthanc/db

  reliomics:
    build:
      context: .
      args:
        TORCH_INDEX: ${TORCH_INDEX:-}
    image: reliomics
    command: [serve, --config, /etc/reliomics/serve.yaml]
    restart: unless-stopped
    init: true
    stop_grace_period: 70s  # longer than drain_seconds
    cap_drop: [ALL]
    volumes:
      - ./deploy/serve.yaml:/etc/reliomics/serve.yaml:ro
      - spool:/var/spool/reliomics
      - reports:/var/holoscan/output
    healthcheck:
      test: [CMD, reliomics, spool, health]
      interval: 30s
      start_period: 2m

volumes:
  archive:
  spool:
  reports:
