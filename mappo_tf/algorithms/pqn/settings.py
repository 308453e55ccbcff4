"""The settings that PQN has beside those under `td` and `epsilon`."""

from dataclasses import dataclass

from mappo_tf.core.schema import setting


@dataclass(frozen=True)
class PQNConfig:
    """How often PQN goes over a rollout."""

    epochs: int = setting(2, "PQN's passes over each rollout.", least=1)
    minibatches: int = setting(
        4, "Gradient steps in each pass. Each takes a share of the envs, so at most envs.", least=1
    )
