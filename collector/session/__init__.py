"""A live trial: its crew, their schedule, and the sessions in which attempts are recorded."""
