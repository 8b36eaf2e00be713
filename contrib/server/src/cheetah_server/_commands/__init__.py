"""What callers do with commands: send, follow, cancel, approve, read and erase them."""
