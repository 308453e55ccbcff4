"""Serve batches of SMAX, set up as the peer's MAPPO has it, in pickles over the standard streams.

Usage: python host_smax.py MAP BATTLES. A request is (batch, seed) to reset, or (batch, actions) to step.
"""

import os
import pickle
import sys
from typing import Any


def main(map_name: str, size: int) -> None:
    requests = os.fdopen(0, "rb")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # it prints when it is imported
    import jax
    import jax.numpy as jnp
    from jaxmarl.environments.smax import HeuristicEnemySMAX, map_name_to_scenario

    rules = {"see_enemy_actions": True, "walls_cause_death": True, "attack_mode": "closest"}
    env = HeuristicEnemySMAX(scenario=map_name_to_scenario(map_name), **rules)

    def by_agent(values: Any) -> Any:
        return jnp.stack([values[agent] for agent in env.agents])

    def observe(obs: Any, state: Any) -> Any:
        alive = state.state.unit_alive[: env.num_agents]
        return by_agent(obs), obs["world_state"], by_agent(env.get_avail_actions(state)).astype(bool), alive

    def reset(key: Any) -> Any:
        key, own = jax.random.split(key)
        obs, state = env.reset(own)
        return (key, state), observe(obs, state)

    def step(carried: Any, actions: Any) -> Any:
        key, own = jax.random.split(carried[0])
        obs, state, reward, done, _ = env.step(own, carried[1], dict(zip(env.agents, actions, strict=True)))
        return (key, state), (observe(obs, state), by_agent(reward), done["__all__"])

    reset_all = jax.jit(jax.vmap(reset))
    step_all = jax.jit(jax.vmap(step))
    batches = {}
    start, _ = reset_all(jax.random.split(jax.random.PRNGKey(0), size))
    step_all(start, jnp.zeros((size, env.num_agents), jnp.int32))
    while requests.peek(1):
        batch, request = pickle.load(requests)
        if isinstance(request, int):
            batches[batch], answer = reset_all(jax.random.split(jax.random.PRNGKey(request), size))
        else:
            batches[batch], answer = step_all(batches[batch], jnp.array(request, jnp.int32))
        pickle.dump(jax.device_get(answer), answers)
        answers.flush()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
