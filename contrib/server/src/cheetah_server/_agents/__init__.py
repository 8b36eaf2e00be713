"""The enrolled agents: their names and labels, what they can do, and which are connected here."""
