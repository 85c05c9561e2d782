"""Taking people out of a trial: those who withdraw, and the names on old records."""
