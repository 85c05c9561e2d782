"""Getting figures out: pure functions from records to frozen results."""
