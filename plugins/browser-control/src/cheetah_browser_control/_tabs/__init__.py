"""Tabs as targets: their ids, the worker tab, and the policy in front of each use of a page."""
