"""What keeps a node running, and in step with the others: its tasks, signals and metrics."""
