"""Plumbing that knows nothing of tabs or pages."""
