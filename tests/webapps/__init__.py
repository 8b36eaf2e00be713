"""Everyday tasks on real web applications, each judged by the application's own state."""
