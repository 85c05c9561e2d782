"""A site in operation: how each device is doing, what has changed, and what it can carry."""
