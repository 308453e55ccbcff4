"""The settings of the agents' networks: their layers, their inputs, and the messages between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from gymnasium.spaces import Space

from mappo_tf.core.schema import setting
from mappo_tf.envs.pictures import Picture, pictures_in
from mappo_tf.envs.policies import Grouping

Comm = Literal["none", "commnet", "g2anet"]


@dataclass(frozen=True)
class NetworkConfig:
    """The layers of the agents' networks, and of the recurrent critics."""

    cell: Literal["lstm", "gru", "none"] = setting("lstm", "The recurrent cell; none makes the networks feed-forward.")
    width: int = setting(64, "Units in each layer.", least=1, most=8192)
    layers: int = setting(2, "Dense layers before the cell.", least=1, most=16)
    activation: Literal["relu", "tanh", "sigmoid"] = setting("relu", "The dense layers' activation.")
    layer_norm: bool = setting(True, "Normalise the input and the output of every layer.")
    head_gain: float = setting(0.01, "The initial scale of the last layer of the agents' network.", above=0)
    unit_width: int = setting(
        0, "SMAC: a layer this wide that all allies share, and one for enemies.", least=0, most=1024
    )
    pool_units: bool = setting(True, "With unit_width: pool units in the agents' network. An own encoder sets it off.")
    general: bool = setting(False, "With unit_width: weights that fit any team on any map. --preset general sets it.")
    pictures: bool = setting(True, "Pass pictures through a convolutional network, and store them as uint8.")

    def pictures_in(self, space: Space[Any] | None) -> tuple[Picture, ...]:
        """The pictures in `space`, or none if the setting `pictures` is off."""
        return pictures_in(space) if self.pictures else ()


@dataclass(frozen=True)
class InputConfig:
    """What an agent's network is shown beside its observation, and how."""

    agent_id: bool = setting(False, "Add a one-hot agent id to each observation.")
    previous_action: bool = setting(False, "Add the agent's previous action to each observation.")
    frames: int = setting(1, "How many of the latest inputs the actor and the critic see at once.", least=1, most=64)
    normalise: bool = setting(False, "Standardise each input by its running mean and variance.")


@dataclass(frozen=True)
class CommNetConfig:
    """The settings of `--comm commnet`."""

    rounds: int = setting(2, "CommNet's k. Nothing is sent in the first round.", least=2, most=16)


@dataclass(frozen=True)
class G2ANetConfig:
    """The settings of `--comm g2anet`."""

    hard: bool = setting(True, "Let a learned gate shut each message out; otherwise attention is only soft.")
    temperature: float = setting(0.01, "That of the gate's Gumbel-softmax in training.", above=0)
    width: int = setting(32, "The width of queries, keys and messages.", least=1, most=4096)


@dataclass(frozen=True)
class AgentConfig:
    """All the settings that the agents' networks are made from. Each field is the setting of the same name."""

    network: NetworkConfig
    inputs: InputConfig
    policies: Grouping | Mapping[str, Any]
    comm: Comm
    commnet: CommNetConfig
    g2anet: G2ANetConfig
