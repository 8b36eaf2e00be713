"""What the machine's owner allows: actions, files and origins."""
