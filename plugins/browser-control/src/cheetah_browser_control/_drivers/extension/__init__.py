"""The driver for the person's own Chrome, through the extension."""
