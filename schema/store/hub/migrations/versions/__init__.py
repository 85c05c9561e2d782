"""One module for each revision of the hub's layout."""
