"""Refusing a run that cannot fit into memory, and explaining one that did not. The estimates err on the low side."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from mappo_tf.buffers.storage import StorageSpec
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import RunError, UserError
from mappo_tf.core.machine import TRAINER_GB, total_memory
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.policies import assign
from mappo_tf.envs.registry import count_processes

_GATES = {"lstm": 4, "gru": 3, "none": 0}
_SHORT_BATTLE = 20
"""In steps."""


def check_memory(config: Config, spec: EnvSpec) -> None:
    memory, needs = total_memory(), _needs(config, spec)
    if sum(needs.values()) > memory:
        (what, remedy), most = max(needs.items(), key=lambda need: need[1])
        raise UserError(
            f"This run needs at least {sum(needs.values()) / 1e9:,.1f} GB, {most / 1e9:,.1f} of them for {what}, "
            f"and this machine has {memory / 1e9:.1f} GB. {remedy}."
        )
    if config.algorithm.buffer == "replay":
        processes = 0 if config.ray.address else count_processes(config.environment, config.envs, config.eval.size)
        _check_replay(config, spec, memory - (TRAINER_GB + config.pool.process_gb * processes) * 1e9)


def largest_size(config: Config, spec: EnvSpec | None) -> str:
    """Advice on which size to lower. Without a `spec`, the environments themselves could not be made."""
    if spec is None:
        return "Lower envs or eval.envs"
    needs = _needs(config, spec)
    if config.algorithm.buffer == "replay":
        needs["replay", "Lower replay.capacity"] = _replay_row_bytes(config, spec) * config.replay.capacity
    what, remedy = max(needs, key=needs.__getitem__)
    return f"Most of it goes to {what}. {remedy}"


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
    half_precision = config.replay.half_precision
    return StorageSpec(spec, with_state=config.algorithm.uses_state, half_precision=half_precision).row_bytes


def _check_replay(config: Config, spec: EnvSpec, room: float) -> None:
    """Refuse a replay that takes more than `room` bytes when it is full."""
    row, capacity = _replay_row_bytes(config, spec), config.replay.capacity
    if row * capacity > room:
        fitting = max(int(room // row), 2)
        fitting -= fitting % 10 ** max(len(str(fitting)) - 2, 0)
        halve = "" if config.replay.half_precision else ", or about twice that with replay.half_precision"
        raise UserError(
            f"A replay of {capacity:,} steps needs {row * capacity / 1e9:,.1f} GB, and this machine has "
            f"{max(room, 0) / 1e9:.1f} GB beside the trainer. Set replay.capacity to {fitting} or less{halve}."
        )


def _needs(config: Config, spec: EnvSpec) -> dict[tuple[str, str], float]:
    """Bytes, by what takes them and how to take fewer."""
    width, layers, gates = config.network.width, config.network.layers, _GATES[config.network.cell]
    inputs, networks = spec.obs_size * config.inputs.frames, 2 if config.algorithm.buffer == "rollout" else 1
    step = spec.state_size + spec.n_agents * (inputs + (spec.agent_state_size or 0) + width * bool(gates))
    weights = networks * len(assign(config.policies, spec)) * width * (inputs + width * (layers - 1 + 2 * gates))
    if config.algorithm.reads("mixer"):
        weights += 2 * config.mixer.hyper_width * (spec.state_size + spec.n_agents * config.mixer.width // 2)
    episode = _SHORT_BATTLE if spec.units else 1
    if config.algorithm.buffer == "rollout":
        rows, fewer = config.rollout_steps // config.ppo.minibatches, "Raise ppo.minibatches, or lower network.width"
    elif config.algorithm.buffer == "replay":
        rows, fewer = min(config.replay.batch * episode, config.replay.capacity), "Lower replay.batch or network.width"
    else:
        rows, fewer = config.pg.episodes * episode, "Lower pg.episodes or network.width"
    pairs = 2 * spec.n_agents * (config.comm == "g2anet")
    floats = {
        ("a rollout", "Lower envs or rollout"): 2 * (config.rollout + 1) * config.envs * step,
        ("an evaluation", "Lower eval.envs"): config.eval.size * step,
        ("the weights and their optimiser", "Lower network.width or network.layers, or a mixer's sizes"): 3 * weights,
        ("an update", fewer): rows * spec.n_agents * (inputs + width * (layers + gates + pairs)),
    }
    return {need: 4.0 * count for need, count in floats.items()}
