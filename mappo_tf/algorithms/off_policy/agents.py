"""The agents of one policy, with the network that they act on."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from mappo_tf.algorithms.off_policy.episodes import decisions, in_episodes
from mappo_tf.config.settings import Config
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.inputs import LocalInputs, Tensors
from mappo_tf.networks.network import Encoder, Network
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.team import Members


class Blueprint(NamedTuple):
    """All that a network is made from, but for where its weights go: online and target networks share it."""

    config: Config
    spec: EnvSpec
    encoder: Encoder | None = None


class Exploration(NamedTuple):
    """Three independent `[1, B, n, mask_size]` draws in (0, 1), and the chance of a random action."""

    noise: tf.Tensor
    coin: tf.Tensor
    choice: tf.Tensor
    chance: tf.Tensor


class Agents:
    """Its methods take the whole team's `steps` (`[T, B, ...]`), and answer for its members."""

    values_waiting = False
    """Whether the outputs count while an agent waits. If so, it is shown whether it is its turn."""

    def __init__(self, parameters: Parameters, policy: str, role: str, agents: Sequence[int], plan: Blueprint) -> None:
        self.config = config = plan.config
        self.name = f"{policy}/{role}"
        self.members = members = Members(agents, plan.spec)
        self.local = LocalInputs(policy, members, config.inputs, self.values_waiting and plan.spec.turn_based)
        inputs = config.inputs.frames, config.inputs.normalise
        self.network = Network(
            parameters, self.name, config.network, *self._sizes(), *inputs, config.network.head_gain, plan.encoder
        )
        self.memory_shapes = {self.name: (len(members), self.network.memory_size), **self.local.memory_shapes}

    def act(
        self, steps: Tensors, memory: tf.Tensor, exploration: Exploration | None
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """One step, greedy without `exploration`. Returns the sample, its scores, and the network's memory."""
        raise NotImplementedError

    def taken(self, steps: Tensors) -> tf.Tensor:
        """The `[T, B, n, parts]` samples of replayed actions."""
        return self.members.actions.sample_of(self.members.unpadded(steps["action"]))

    def replayed_inputs(self, steps: Tensors) -> tf.Tensor:
        """What the network was shown at each step of replayed episodes."""
        return self.local({**steps, **self.local.recall(steps, self.taken(steps))})

    def replayed_outputs(self, steps: Tensors) -> tf.Tensor:
        x, turns = self.replayed_inputs(steps), self.local.turns(steps)
        return self.network(x, steps["first"], None, turns, self.members.of(in_episodes(steps)))[0]

    def adapt_to(self, steps: Tensors) -> None:
        self.network.adapt_to(self.replayed_inputs(steps), self.members.of(decisions(steps)))

    def _at_times_random(self, sample: tf.Tensor, legal: tf.Tensor, exploration: Exploration) -> tf.Tensor:
        """Each part of each agent's action is replaced on a draw of its own."""
        actions = self.members.actions
        replaced = exploration.coin[..., : actions.parts] < exploration.chance
        return tf.where(replaced, actions.random(exploration.choice, legal), sample)

    def _sizes(self) -> tuple[int, int]:
        """The network's inputs and outputs."""
        return self.local.size, self.members.mask_size
