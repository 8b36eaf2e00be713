"""Commands' bytes: relayed between caller and agent, recorded, followed, and passed from node to node."""
