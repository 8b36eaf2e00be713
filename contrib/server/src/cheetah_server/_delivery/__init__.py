"""The server's side of an agent's connection: commands out, and progress and results in."""
