"""Gets commands from the server at most once, and their results back: the link, the ledger and the journal."""
