"""What the value learners and the actor-critics share: acting, reading replayed episodes, and target networks."""
