"""Puts the layers together as an enrolled, running agent."""
