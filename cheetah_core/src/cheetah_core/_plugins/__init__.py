"""Finds the plugins, opens them with their settings, and freezes what they register."""
