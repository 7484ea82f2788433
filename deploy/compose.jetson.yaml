# JetPack 6.1 or a later 6.x. Use this together with compose.yaml, and build on the Jetson.
services:
  owcl:
    build:
      args:
        BOARD: jetson
        JETSON_INDEX: ${JETSON_INDEX:-} # if it is empty, the Jetson AI Lab's for CUDA 12.6
    group_add:
      - ${RENDER_GID:?give the number of the group render, which may use the GPU}
    volumes:
      - type: bind # for CSI cameras; leave it out if nvargus-daemon does not run
        source: /tmp/argus_socket
        target: /tmp/argus_socket
