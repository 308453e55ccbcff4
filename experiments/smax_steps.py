"""Time JaxMARL's SMAX under random legal actions. `simulator_speed` runs this file with the peer's interpreter.

Usage: python smax_steps.py MAP BATTLES STEPS. For each line of input it prints the steps per second of one trial.
"""

import sys
import time
from typing import Any

import jax
import jax.numpy as jnp
from jaxmarl import make
from jaxmarl.environments.smax import map_name_to_scenario


def main(map_name: str, battles: int, steps: int) -> None:
    env = make("HeuristicEnemySMAX", scenario=map_name_to_scenario(map_name))

    def step(key: Any, state: Any) -> tuple[Any, Any]:
        action_key, step_key = jax.random.split(key)
        masks = env.get_avail_actions(state)
        legal = jnp.stack([masks[agent] for agent in env.agents])
        actions = jnp.argmax(legal + jax.random.uniform(action_key, legal.shape), axis=-1)
        obs, state, *_ = env.step(step_key, state, dict(zip(env.agents, actions, strict=True)))
        return obs, state

    @jax.jit
    def trial(key: Any, start: tuple[Any, Any]) -> tuple[Any, Any]:
        """One compiled loop, as JaxMARL's trainers use. Observations are carried, so that they must be computed."""
        keys = jax.random.split(key, (steps, battles))
        return jax.lax.scan(lambda carry, keys: (jax.vmap(step)(keys, carry[1]), None), start, keys)[0]

    key = jax.random.PRNGKey(0)
    start = jax.vmap(env.reset)(jax.random.split(key, battles))
    compiled = trial.lower(key, start).compile()
    print("ready", flush=True)
    for _ in sys.stdin:
        began = time.perf_counter()
        jax.block_until_ready(compiled(key, start))
        print(battles * steps / (time.perf_counter() - began), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
