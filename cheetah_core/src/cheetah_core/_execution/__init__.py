"""Takes one command from its checks to its verdict: dispatch, leases, capture and the core's actions."""
