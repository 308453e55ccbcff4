"""The algorithms. `registry` lists them, and each family's folder has its settings, its builder and its update."""
