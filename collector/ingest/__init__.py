"""The one way in: check, key, leave out the erased, and store."""
