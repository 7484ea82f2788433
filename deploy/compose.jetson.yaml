# JetPack 6. Use this together with compose.yaml, and build on the Jetson.
services:
  owcl:
    build:
      args:
        BOARD: jetson
        JETSON_INDEX: ${JETSON_INDEX:?give the address of the Jetson AI Lab index for JetPack 6}
    group_add:
      - ${RENDER_GID:?give the number of the group render, which may use the GPU}
    volumes:
      - type: bind # for CSI cameras; leave it out if nvargus-daemon does not run
        source: /tmp/argus_socket
        target: /tmp/argus_socket
