"""What varies with the threshold: score figures, curves and sweeps of policies."""
