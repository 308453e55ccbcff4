"""The settings of the value learners."""

from dataclasses import dataclass

from mappo_tf.core.schema import setting


@dataclass(frozen=True)
class QConfig:
    """The form of the Q-network, and of its targets."""

    double: bool = setting(True, "Choose the next action with the online network, and value it with the target.")
    action_input: bool = setting(False, "Show the network each candidate action, instead of an output for each.")


@dataclass(frozen=True)
class MixerConfig:
    """The sizes of QMIX's mixing network."""

    width: int = setting(32, "Units in the hidden layer of QMIX's mixer.", least=1, most=4096)
    hyper_width: int = setting(64, "Units in the networks that make its weights from the state.", least=1, most=4096)


@dataclass(frozen=True)
class WeightedConfig:
    """The settings that weighted QMIX adds to QMIX's."""

    alpha: float = setting(0.1, "Weighted QMIX: the weight of a joint action that is not promising.", above=0, most=1)
    width: int = setting(256, "Units in each layer of the unconstrained mixer.", least=1, most=4096)
