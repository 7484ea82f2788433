"""How processes talk: messages, their codec, sockets and keys."""
