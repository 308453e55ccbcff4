"""Refusing a run that cannot fit into memory, and explaining one that did not. The estimates err on the low side."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gymnasium.spaces import Space, flatdim

from mappo_tf.buffers.storage import StorageSpec
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import RunError, UserError
from mappo_tf.core.machine import TRAINER_GB, total_memory
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.policies import assign
from mappo_tf.envs.registry import count_processes
from mappo_tf.networks.settings import NetworkConfig
from mappo_tf.runtime.building import spec_of_map

_FLOAT_BYTES = 4
_GATES = {"lstm": 4, "gru": 3, "none": 0}
_SHORT_BATTLE = 20
"""A low estimate of a battle's length, in steps."""


class Need(NamedTuple):
    """Something that takes much of a run's memory."""

    bytes: float
    what: str
    remedy: str


class RowSize(NamedTuple):
    """The size of an observation or a state."""

    columns: int
    bytes: int
    """As a rollout stores it."""
    dense_inputs: int
    """The columns that a dense layer reads: all that are in no picture."""


def check_memory(config: Config, spec: EnvSpec) -> None:
    """Refuse a run that cannot fit. Replay's size is exact, and the networks' are estimated before they are built."""
    memory = total_memory()
    needs = _needs_of_maps(config, spec)
    total = sum(need.bytes for need in needs)
    if total > memory:
        largest = max(needs)
        raise UserError(
            f"This run needs at least {total / 1e9:,.1f} GB, {largest.bytes / 1e9:,.1f} of them for {largest.what}, "
            f"and this machine has {memory / 1e9:.1f} GB. {largest.remedy}."
        )
    if config.algorithm.buffer == "replay":
        processes = 0 if config.ray.address else count_processes(config.environment, config.envs, config.eval.size)
        _check_replay(config, spec, memory - (TRAINER_GB + config.pool.process_gb * processes) * 1e9)


def advice_on_memory(config: Config, spec: EnvSpec | None) -> str:
    """Advice on which size to lower. Without a `spec`, the environments themselves could not be made."""
    if spec is None:
        return "Lower envs or eval.envs"
    needs = _needs_of_maps(config, spec)
    if config.algorithm.buffer == "replay":
        needs.append(Need(_replay_row_bytes(config, spec) * config.replay.capacity, "replay", "Lower replay.capacity"))
    largest = max(needs)
    return f"Most of it goes to {largest.what}. {largest.remedy}"


@contextlib.contextmanager
def explaining_lack_of_memory(advice: Callable[[], str]) -> Iterator[None]:
    """Turn NumPy's or TensorFlow's failure to allocate into one paragraph."""
    try:
        yield
    except Exception as error:
        tf = sys.modules.get("tensorflow")
        if not isinstance(error, MemoryError) and not (tf and isinstance(error, tf.errors.ResourceExhaustedError)):
            raise
        sentences = ["There is not enough memory.", f"{advice()}.", *getattr(error, "__notes__", ())]
        raise RunError(" ".join(sentences)) from error


def _replay_row_bytes(config: Config, spec: EnvSpec) -> int:
    """The bytes that one step takes in replay. With several maps, it is their mean."""
    storages = [
        StorageSpec(
            each,
            with_state=config.algorithm.uses_state,
            half_precision=config.replay.half_precision,
            with_pictures=config.network.pictures,
        )
        for _, each in _configs_and_specs(config, spec)
    ]
    return sum(storage.row_bytes for storage in storages) // len(storages)


def _configs_and_specs(config: Config, spec: EnvSpec) -> list[tuple[Config, EnvSpec]]:
    if len(config.maps) == 1:
        return [(config, spec)]
    return [(config.for_map(name), spec_of_map(config, name)) for name in config.maps]


def _needs_of_maps(config: Config, spec: EnvSpec) -> list[Need]:
    """Each kind of need, summed over the run's maps."""
    by_kind = zip(*(_needs(*each) for each in _configs_and_specs(config, spec)), strict=True)
    return [needs[0]._replace(bytes=sum(need.bytes for need in needs)) for needs in by_kind]


def _check_replay(config: Config, spec: EnvSpec, room: float) -> None:
    """Refuse a replay that takes more than `room` bytes when it is full."""
    row = _replay_row_bytes(config, spec)
    capacity = config.replay.capacity
    if row * capacity > room:
        fitting = max(int(room // row), 2)
        fitting -= fitting % 10 ** max(len(str(fitting)) - 2, 0)  # keep two significant digits
        halve = "" if config.replay.half_precision else ", or about twice that with replay.half_precision"
        raise UserError(
            f"A replay of {capacity:,} steps needs {row * capacity / 1e9:,.1f} GB, and this machine has "
            f"{max(room, 0) / 1e9:.1f} GB beside the trainer. Set replay.capacity to {fitting} or less{halve}."
        )


def _needs(config: Config, spec: EnvSpec) -> list[Need]:
    network = config.network
    frames = config.inputs.frames
    gates = _GATES[network.cell]
    obs = max(_row_size(network, space, flatdim(space)) for space in spec.observation_spaces)
    state = _row_size(network, spec.state_space, spec.state_size)
    agent_state = _row_size(network, spec.agent_state_space, spec.agent_state_size or 0)
    memory = obs.columns * (frames - 1) + (network.width if gates else 0)
    step_bytes = state.bytes + spec.n_agents * (obs.bytes + agent_state.bytes + _FLOAT_BYTES * memory)

    first_layers = [obs.dense_inputs]
    state_columns = state.columns if config.algorithm.uses_state else 0
    if config.algorithm.reads("ppo"):  # its critic has the same layers as its actor
        critic_input = agent_state if agent_state.columns else state
        first_layers.append(critic_input.dense_inputs if state_columns else obs.dense_inputs)
    later_layers = network.width * (network.layers - 1 + 2 * gates)
    weights = len(assign(config.policies, spec)) * network.width * sum(x * frames + later_layers for x in first_layers)
    if config.algorithm.reads("mixer"):
        weights += 2 * config.mixer.hyper_width * (state.dense_inputs + spec.n_agents * config.mixer.width // 2)

    rows, smaller_update = _update_rows(config, spec)
    pairs = 2 * spec.n_agents if config.comm == "g2anet" else 0
    agent_activations = obs.columns * frames + network.width * (network.layers + gates + pairs)
    activations = rows * (state_columns + spec.n_agents * agent_activations)

    without_state = ""
    if config.backend.reads("env_state") and state_columns > spec.n_agents * obs.columns:
        without_state = f", or do without the state of {state_columns:,} numbers: --env-state false"
    return [
        Need(2 * (config.rollout + 1) * config.envs * step_bytes, "a rollout", f"Lower envs or rollout{without_state}"),
        Need(config.eval.size * step_bytes, "an evaluation", "Lower eval.envs"),
        Need(
            _FLOAT_BYTES * 3 * weights,
            "the weights and their optimiser",
            f"Lower network.width or network.layers, or a mixer's sizes{without_state}",
        ),
        Need(_FLOAT_BYTES * activations, "an update", smaller_update + without_state),
    ]


def _row_size(network: NetworkConfig, space: Space[Any] | None, columns: int) -> RowSize:
    pictures = network.pictures_in(space)
    pixels = sum(picture.size for picture in pictures)
    uint8_pixels = sum(picture.size for picture in pictures if picture.is_uint8)
    return RowSize(columns, uint8_pixels + _FLOAT_BYTES * (columns - uint8_pixels), columns - pixels)


def _update_rows(config: Config, spec: EnvSpec) -> tuple[int, str]:
    """The steps in one gradient step's batch, and how to make it smaller."""
    episode = _SHORT_BATTLE if spec.units else 1
    match config.algorithm.buffer:
        case "rollout":
            section = config.algorithm.sections[0]
            minibatches = getattr(config, section).minibatches
            return config.rollout_steps // minibatches, f"Raise {section}.minibatches, or lower network.width"
        case "replay":
            return min(config.replay.batch * episode, config.replay.capacity), "Lower replay.batch or network.width"
        case "episodes":
            return config.pg.episodes * episode, "Lower pg.episodes or network.width"
