"""What happens unasked: following the log of events, and adding what agents emit."""
