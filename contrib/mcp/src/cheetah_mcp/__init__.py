"""``cheetah mcp``: actions as tools for AI assistants. It has no Python API."""
