"""The server's WebSockets. They carry every command, and need no web framework."""
