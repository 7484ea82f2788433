"""The bridge that serves the public sockets to the network, for `owcl run --listen`."""
