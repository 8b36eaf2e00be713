"""The ``cheetah`` subcommands for callers. Each is an entry point, and all go through the SDK."""
