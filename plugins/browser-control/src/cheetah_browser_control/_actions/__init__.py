"""The actions, each written once for every driver."""
