"""Charts of results. Each function takes results and returns a `Chart`, which draws on demand."""
