# Make server.pem and server.key as docs/fleet.md says, and then:
# OWCL_FLEET_PASSWORD=... docker compose up --detach
services:
  nats:
    image: nats:2.11-alpine
    command: ["--config", "/etc/nats/owcl.conf"]
    working_dir: /etc/nats
    environment:
      OWCL_FLEET_PASSWORD: ${OWCL_FLEET_PASSWORD:?choose a password for the robots}
      OWCL_FLEET_STORE: /data
    ports:
      - "4222:4222"
    volumes:
      - ./nats-server.conf:/etc/nats/owcl.conf:ro
      - type: bind
        source: server.pem
        target: /etc/nats/server.pem
        read_only: true
      - type: bind
        source: server.key
        target: /etc/nats/server.key
        read_only: true
      - lessons:/data
    restart: unless-stopped

volumes:
  lessons:
