"""What a node does unasked: ending what has waited too long, and deleting what is old."""
