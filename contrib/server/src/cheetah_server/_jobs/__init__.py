"""Rollouts: steps on every agent that a selector matches."""
