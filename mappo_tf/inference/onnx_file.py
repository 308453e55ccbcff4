"""Converting a policy to ONNX, and making sure that the file acts as the policy does."""

import contextlib
import copy
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tf2onnx
from gymnasium.spaces import flatten

from mappo_tf.core.errors import UserError
from mappo_tf.core.quiet_import import default_variables
from mappo_tf.envs.base import EnvSpec
from mappo_tf.inference.graph import PolicyGraph

# onnxruntime reads this as it loads, and would otherwise report its use to Microsoft.
with default_variables(ORT_DISABLE_TELEMETRY="1"):
    import onnxruntime

OPSET = 17
OUTPUTS = ("action", "next_memory")
TEAMS = 32
STEPS = 4
TOLERANCE = 1e-3
MOST_MISMATCHES = 1
"""Where two options are nearly tied, rounding may pick either. A faulty conversion causes many mismatches."""

Arrays = dict[str, np.ndarray]


def write_onnx(policy: PolicyGraph, spec: EnvSpec, path: Path) -> None:
    """tf2onnx logs what it cannot convert and writes a file all the same, so the file is run before it is trusted."""
    steps = list(_trial_steps(policy, spec))
    try:
        with _silenced("tf2onnx"):
            tf2onnx.convert.from_function(policy.act, policy.inputs, opset=OPSET, output_path=str(path))
        answers = _run(path, [inputs for inputs, _ in steps])
    except OSError:
        raise
    except Exception as error:  # neither library's errors have a base class of their own
        raise _refusal(f"it cannot be converted and run ({' '.join(str(error).split())[:400]})") from None
    agrees = np.concatenate([_agrees(answer, expected) for answer, (_, expected) in zip(answers, steps, strict=True)])
    if (mismatches := np.count_nonzero(~agrees)) > MOST_MISMATCHES:
        raise _refusal(f"the converted file acts differently in {mismatches} of {len(agrees)} trial steps")


def _trial_steps(policy: PolicyGraph, spec: EnvSpec) -> Iterator[tuple[Arrays, Arrays]]:
    """Random inputs, with TensorFlow's outputs: for some teams over several steps, and then for a single team."""
    random = np.random.default_rng(0)
    spaces = [copy.deepcopy(space) for space in spec.observation_spaces]
    for agent, space in enumerate(spaces):
        space.seed(agent)
    shapes = {each.name: [TEAMS, *each.shape[1:]] for each in policy.inputs}
    memory = np.zeros(shapes["memory"], np.float32)
    for teams in [TEAMS] * STEPS + [1]:
        observation = np.zeros(shapes["observation"], np.float32)
        for team, agent in np.ndindex(teams, spec.n_agents):
            row = np.asarray(flatten(spaces[agent], spaces[agent].sample()))
            observation[team, agent, : len(row)] = row
        flags = {name: random.random(shapes[name]) < 0.8 for name in ("action_mask", "acting") if name in shapes}
        inputs = {name: x[:teams] for name, x in {"observation": observation, "memory": memory, **flags}.items()}
        outputs = {name: x.numpy() for name, x in policy.act(**inputs).items()}
        memory = outputs["next_memory"]
        yield inputs, outputs


def _run(path: Path, steps: list[Arrays]) -> list[Arrays]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors need no log, since they are also raised
    options.intra_op_num_threads = 1
    with default_variables(ORT_DISABLE_TELEMETRY="1"):
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return [dict(zip(OUTPUTS, session.run(OUTPUTS, inputs), strict=True)) for inputs in steps]


def _agrees(answer: Arrays, expected: Arrays) -> np.ndarray:
    """`[B]` bool: whether all of a team's outputs are the same, up to rounding."""
    teams = len(expected["action"])
    agrees = np.ones(teams, bool)
    for name in OUTPUTS:
        if answer[name].shape != expected[name].shape:
            raise _refusal(f"the converted file's {name} has shape {answer[name].shape}, not {expected[name].shape}")
        tolerance = TOLERANCE if expected[name].dtype.kind == "f" else 0
        agrees &= np.isclose(answer[name], expected[name], tolerance, tolerance).reshape(teams, -1).all(axis=1)
    return agrees


def _refusal(reason: str) -> UserError:
    return UserError(
        f"Nothing was exported, because ONNX cannot hold this policy: {reason}. "
        "Export with --format savedmodel, or train with layers that tf2onnx supports."
    )


@contextlib.contextmanager
def _silenced(name: str) -> Iterator[None]:
    """tf2onnx logs tracebacks even of failures that do no harm."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
