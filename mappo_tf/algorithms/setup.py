"""What every builder is given, beside its own sections of the settings."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import tensorflow as tf

from mappo_tf.algorithms.parts.auxiliary import Auxiliaries, MakeAuxiliary
from mappo_tf.buffers.replay import EpisodeReplayBuffer
from mappo_tf.buffers.settings import ReplayConfig
from mappo_tf.buffers.storage import StorageSpec
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.agent import AgentNetwork, Critic, MultiAgentNetwork
from mappo_tf.networks.inputs import RowEncoder
from mappo_tf.networks.network import Encoder
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.settings import AgentConfig

T = TypeVar("T")

Mixer = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
"""From the agents' `[rows, inputs]` Q-values and the `[rows, S]` state to the team's `[rows]` value."""

MakeMixer = Callable[[Parameters, str, int, int], Mixer]
"""Makes one from `(parameters, name, inputs, state_size)`."""

MakeCritic = Callable[[Parameters, AgentNetwork], Critic]
"""Makes the critic of that network's policy."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The environment, the settings that all algorithms share, and any parts that the user has replaced."""

    spec: EnvSpec
    agents: AgentConfig
    seed: int
    envs: int
    rollout: int
    lag: int
    """By how many updates the weights that collect a rollout may lag behind the learner's."""
    xla: bool
    uses_state: bool
    """As in the algorithm's record."""
    encoder: Encoder | None = None
    mixer: MakeMixer | None = None
    critic: MakeCritic | None = None
    auxiliaries: Sequence[MakeAuxiliary] = ()
    common: dict[Hashable, Any] = field(default_factory=dict)
    """A run with several maps calls its builder for each. Their setups all hold this dict: see `shared`."""

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, which is called once for each `key`, however many maps the run has."""
        if key not in self.common:
            self.common[key] = make()
        return self.common[key]

    def parameters(self, role: str = "online") -> Parameters:
        """New `Parameters`, whose variables are shared with those of the same `role` on the other maps."""
        parameters = Parameters(self.seed, shared_with=self.common.get(role))
        self.common.setdefault(role, parameters)
        return parameters

    @property
    def is_recurrent(self) -> bool:
        return self.agents.network.cell != "none"

    def network(
        self,
        parameters: Parameters,
        role: str,
        agent_class: type[AgentNetwork] = AgentNetwork,
        channel_name: str = "comm.channel",
        **options: Any,
    ) -> MultiAgentNetwork:
        """The agents' network, with the user's encoder if there is one. `options` are those of `AgentNetwork`."""
        make_agent = partial(agent_class, encoder=self.encoder, **options)
        return MultiAgentNetwork(parameters, role, self.spec, self.agents, make_agent, channel_name)

    def auxiliary(
        self, parameters: Parameters, network: MultiAgentNetwork, *, on_rollouts: bool = False
    ) -> Auxiliaries:
        """The user's auxiliaries, if any. A learner `on_rollouts` gives them advantages, and batches of one shape."""
        auxiliaries = Auxiliaries(parameters, network, self.auxiliaries, self.agents.network.width, on_rollouts)
        if self.xla and auxiliaries.calls_python:
            warnings.warn("An auxiliary calls Python, so only acting uses XLA, not the update.", stacklevel=1)
        return auxiliaries

    def state_encoder(self, parameters: Parameters, name: str) -> RowEncoder:
        pictures = self.agents.network.pictures_in(self.spec.state_space)
        return RowEncoder(parameters, name, self.spec.state_size, pictures, self.agents.inputs.normalise)

    def storage(self, half_precision: bool = False, extras: Mapping[str, tuple[int, ...]] | None = None) -> StorageSpec:
        return StorageSpec(
            self.spec,
            with_state=self.uses_state or bool(self.auxiliaries),
            half_precision=half_precision,
            with_pictures=self.agents.network.pictures,
            extras=extras,
        )

    def replay(self, config: ReplayConfig) -> EpisodeReplayBuffer:
        return EpisodeReplayBuffer(self.storage(config.half_precision), config, self.envs, self.seed)
