"""Puts the parts together, behind a port."""
