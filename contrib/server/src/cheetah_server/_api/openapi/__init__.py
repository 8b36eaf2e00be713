"""The OpenAPI documents: the server's, and one for each agent's actions."""
