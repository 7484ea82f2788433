# An x86 machine with an NVIDIA GPU, and NVIDIA's container toolkit.
name: owcl

services:
  owcl:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    runtime: nvidia
    # Cameras, brokers and DDS are then reachable just as they are from the host.
    network_mode: host
    environment:
      - OWCL_TOKEN # the console's token; if it is not set, one is generated and kept in the state
    devices:
      - /dev/video0 # one line for each local camera; remove it if there is none
    volumes:
      - state:/var/lib/owcl
      - cache:/var/cache/owcl
      - backups:/var/backups/owcl
      - type: bind
        source: owcl.toml
        target: /etc/owcl/owcl.toml
        read_only: true
      - type: bind
        source: ${OWCL_BUNDLE:?name the folder of a bundle}
        target: /opt/owcl/bundle
        read_only: true
    tmpfs:
      - /tmp
    read_only: true
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    init: true
    restart: unless-stopped
    stop_grace_period: 1m
    logging:
      driver: local # which rotates its files

volumes:
  state:
  cache:
  backups:
