"""What the update rules share: losses, returns, optimisers, and running a step as a graph."""
