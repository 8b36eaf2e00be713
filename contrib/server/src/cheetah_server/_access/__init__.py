"""Who may do and see what: tokens, central policy, visibility and the deployment's keys."""
