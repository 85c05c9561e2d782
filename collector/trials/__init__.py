"""Opening, creating and copying trials, and the inbox of a busy one."""
