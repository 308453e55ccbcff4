"""Ways to make a `VecEnv`: of single environments, of worker processes, or around a user's own."""
