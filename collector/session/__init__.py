"""A live trial: its crew, their schedule, and the operator's desk."""
