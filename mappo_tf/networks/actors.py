"""The actors of a whole team, which act in one pass, since they may talk."""

from collections.abc import Sequence

import tensorflow as tf

from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.policies import assign
from mappo_tf.networks.communication import CHANNEL, channel_for
from mappo_tf.networks.inputs import LocalInputs, Tensors
from mappo_tf.networks.layers import dims
from mappo_tf.networks.network import Encoder, Network
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.team import Members, join
from mappo_tf.networks.units import Aiming

GATE_NOISE = "gate_noise"


class PolicyActor:
    """One policy's part. `heard` is the width of what its head reads, if that has been through a channel."""

    def __init__(
        self,
        parameters: Parameters,
        policy: str,
        members: Members,
        config: Config,
        encoder: Encoder | None,
        heard: int | None,
    ) -> None:
        self.policy, self.name, self.members = policy, f"{policy}/actor", members
        self.local = LocalInputs(policy, members, config.inputs)
        layout = members.spec.units if config.network.unit_width else None
        if config.network.unit_width and not layout:
            raise UserError("network.unit_width needs SMAC's lists of units, which this env lacks. Set it to 0.")
        self.units = layout.in_obs if layout else ()
        self._aiming = Aiming(layout.aims(members.agents, members.mask_size)) if layout else None
        sizes = self.local.size, members.mask_size + (self._aiming.size if self._aiming else 0)
        inputs = config.inputs.frames, config.inputs.normalise
        self.network = Network(
            parameters, self.name, config.network, *sizes, *inputs, config.network.head_gain, encoder, heard, self.units
        )
        self.memory_shapes = {self.name: (len(members), self.network.memory_size), **self.local.memory_shapes}

    def outputs(self, h: tf.Tensor, steps: Tensors) -> tf.Tensor:
        outputs = self.network.head(h)
        return self._aiming(outputs, self.members.of(steps["obs"])) if self._aiming else outputs


class Actors:
    """One channel spans all the policies, as one mixer does."""

    def __init__(self, parameters: Parameters, config: Config, spec: EnvSpec, encoder: Encoder | None = None) -> None:
        self._channel = channel = channel_for(config, parameters)
        heard = channel.output_size if channel else None
        self.policies = [
            PolicyActor(parameters, name, Members(agents, spec), config, encoder, heard)
            for name, agents in assign(config.policies, spec).items()
        ]
        self.members = [actor.members for actor in self.policies]
        self.names = [actor.name for actor in self.policies] + [CHANNEL] * bool(channel)
        """Those of its networks."""
        self.noise_shapes = {GATE_NOISE: (spec.n_agents, spec.n_agents)} if channel and channel.is_random else {}
        """What it draws at each step of training. Given the same again, the update sees the policy that acted."""

    def __call__(
        self, steps: Tensors, memory: Tensors, wanted: tf.Tensor | None = None
    ) -> tuple[list[tf.Tensor], Tensors]:
        """Each policy's `[T, B, n, mask_size]` outputs, and the memory afterwards. Memory that is absent is zeros.

        `steps` are what `LocalInputs` needs and, in training, what `noise_shapes` names. An update says whose
        outputs are `wanted` (`[T, B, N]`, see `Network`), and that must include all who speak.
        """
        hidden, after = [], {}
        for actor in self.policies:
            state, turns = memory.get(actor.name), actor.local.turns(steps)
            theirs = None if wanted is None else actor.members.of(wanted)
            h, after[actor.name] = actor.network.hidden(actor.local(steps), steps["first"], state, turns, theirs)
            hidden.append(h)
        heard = self._talk(hidden, steps)
        return [actor.outputs(h, steps) for actor, h in zip(self.policies, heard, strict=True)], after

    def _talk(self, hidden: Sequence[tf.Tensor], steps: Tensors) -> Sequence[tf.Tensor]:
        if self._channel is None:
            return hidden
        h = join(self.members, hidden)
        teams = [
            None if x is None else tf.reshape(x, [-1, *x.shape[2:]])
            for x in (h, steps["alive"] & steps["acting"], steps.get(GATE_NOISE))
        ]
        heard = tf.reshape(self._channel(*teams), [*dims(h)[:3], self._channel.output_size])
        return [members.of(heard) for members in self.members]
