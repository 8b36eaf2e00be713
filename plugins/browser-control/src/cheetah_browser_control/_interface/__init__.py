"""What a driver implements, and all that the tabs and actions know of one."""
