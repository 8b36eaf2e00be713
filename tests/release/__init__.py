"""The last release's programs and state, mixed with today's. ``nox -s release`` runs these tests."""
