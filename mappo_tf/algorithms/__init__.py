"""One learner for each update rule, and the pure functions that they share."""
