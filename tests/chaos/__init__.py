"""Runs that look for a broken promise. Each returns what was untrue, and a summary. ``nox -s chaos`` has them all."""
