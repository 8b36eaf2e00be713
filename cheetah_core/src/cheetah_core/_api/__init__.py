"""What a plugin sees: how it declares an action, what a handler is given, and what it may register."""
