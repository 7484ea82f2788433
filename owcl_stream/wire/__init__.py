"""What passes between processes: the messages, the sockets, the head's file and the client."""
