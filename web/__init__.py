"""The HTTP API, the station page and the dashboard."""
