"""One policy's actor, and its critic of the state and of everybody's actions."""

from collections.abc import Sequence

import tensorflow as tf

from mappo_tf.algorithms.actor_critic.policies import Deterministic, Discrete, Policy, SquashedGaussian
from mappo_tf.algorithms.off_policy.agents import Agents, Blueprint, Exploration
from mappo_tf.networks.actions import Choices, Interval
from mappo_tf.networks.inputs import Tensors
from mappo_tf.networks.layers import RunningNorm, dims
from mappo_tf.networks.network import Network
from mappo_tf.networks.parameters import Parameters

Memories = Sequence[tf.Tensor]
"""For each of a critic's networks, the `[T, B, size]` memory with which it began each replayed step."""


class ActorAgents(Agents):
    def act(
        self, steps: Tensors, memory: tf.Tensor, exploration: Exploration | None
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        outputs, after = self.network(self.local(steps), steps["first"], memory, self.local.turns(steps))
        policy = self._policy(outputs, steps)
        if exploration is None:
            return policy.mode(), outputs, after
        sample = self._at_times_random(policy.sample(exploration.noise), self.members.legal(steps), exploration)
        return sample, outputs, after

    def replayed_policy(self, steps: Tensors) -> Policy:
        return self._policy(self.replayed_outputs(steps), steps)

    def _policy(self, outputs: tf.Tensor, steps: Tensors) -> Policy:
        if isinstance(self.members.actions, Choices):
            return Discrete(outputs, self.members.legal(steps), self.members.actions)
        return SquashedGaussian(outputs) if self.config.method == "masac" else Deterministic(outputs, self.config.noise)

    def _sizes(self) -> tuple[int, int]:
        has_deviations = self.config.method == "masac" and isinstance(self.members.actions, Interval)
        return self.local.size, self.members.mask_size * (1 + has_deviations)


class Critic:
    """It runs once for the team, and gives each member `heads` values: `[..., n, heads]`.

    A joint action is `[..., N, A]` features in the order of the agents, with zeros for those that are not choosing.
    """

    def __init__(self, parameters: Parameters, policy: str, agents: Sequence[int], plan: Blueprint) -> None:
        config, spec, _ = plan
        self.name, self._agents = f"{policy}/critic", list(agents)
        networks, heads = {"matd3": (1, 2), "masac": (2, 1)}.get(config.method, (1, 1))
        inputs = spec.state_size + spec.n_agents * spec.mask_size
        self._networks = [
            Network(parameters, f"{self.name}/{k}", config.network, inputs, len(agents) * heads, config.inputs.frames)
            for k in range(networks)
        ]
        self._norm = (
            RunningNorm(parameters, f"{self.name}/running", spec.state_size) if config.inputs.normalise else None
        )

    def replay(self, steps: Tensors, joint: tf.Tensor) -> tuple[tf.Tensor, Memories]:
        """The values of the actions that were taken. Its memory follows these, and no others."""
        x = self._inputs(steps["state"], joint)[:, :, None]
        values, memories = zip(*(network.recorded(x, steps["first"]) for network in self._networks), strict=True)
        return self._by_member([each[:, :, 0] for each in values]), [each[:, :, 0] for each in memories]

    def probe(self, state: tf.Tensor, joint: tf.Tensor, memories: Memories) -> tf.Tensor:
        """The values of other actions at the same steps, or at any selection of them."""
        x = self._inputs(state, joint)
        return self._by_member([each.probe(x, memory) for each, memory in zip(self._networks, memories, strict=True)])

    def probe_alone(
        self, state: tf.Tensor, joint: tf.Tensor, memories: Memories, at: tf.Tensor, features: tf.Tensor
    ) -> tf.Tensor:
        """`[rows, heads]`: a member's value if it alone had acted otherwise, with these `[rows, options]` features.

        `at` is `[rows, 3]`: the step, the lane and the member.
        """
        step, member = at[:, :2], at[:, 2]
        n_agents, width = joint.shape[2:]
        slot = tf.one_hot(tf.gather(self._agents, member), n_agents)[..., None]
        own = tf.pad(features, [(0, 0), (0, width - features.shape[1])])[:, None]
        joint = (1 - slot) * tf.gather_nd(joint, step) + slot * own
        values = self.probe(tf.gather_nd(state, step), joint, [tf.gather_nd(memory, step) for memory in memories])
        return tf.reduce_sum(values * tf.one_hot(member, len(self._agents))[..., None], axis=1)

    def adapt_to(self, steps: Tensors) -> None:
        if self._norm:
            self._norm.update(steps["state"], steps["valid"])

    def _inputs(self, state: tf.Tensor, joint: tf.Tensor) -> tf.Tensor:
        *leading, n_agents, width = dims(joint)
        actions = tf.reshape(joint, [*leading, n_agents * width])
        return tf.concat([self._norm(state) if self._norm else state, actions], axis=-1)

    def _by_member(self, outputs: Sequence[tf.Tensor]) -> tf.Tensor:
        shape = [*dims(outputs[0])[:-1], len(self._agents), outputs[0].shape[-1] // len(self._agents)]
        return tf.concat([tf.reshape(each, shape) for each in outputs], axis=-1)
