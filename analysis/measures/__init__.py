"""The measures: what each is, and how it is counted."""
