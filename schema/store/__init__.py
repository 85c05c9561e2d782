"""All the SQL, a module for each subject, and what only SQLite needs."""
