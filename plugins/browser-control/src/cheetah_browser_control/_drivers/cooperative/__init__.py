"""The driver for pages that connect by themselves."""
