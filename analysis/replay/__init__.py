"""What a policy decides for each attempt and transaction."""
