"""The logs of access-control terminals: one time per event, no score and no ground truth."""
