"""The driver for a Chromium that the agent launches."""
