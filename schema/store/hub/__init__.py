"""The PostgreSQL hub: a copy of many sites' corrected records, which only `sync` writes."""
