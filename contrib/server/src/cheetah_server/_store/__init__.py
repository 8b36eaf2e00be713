"""What the server keeps: the database and the blob store."""
