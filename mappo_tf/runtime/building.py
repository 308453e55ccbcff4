"""From a run's settings to its algorithm. Below this module, each part is given only the sections that it reads."""

import dataclasses
import functools
import pkgutil
from collections.abc import Collection, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from mappo_tf.algorithms import registry
from mappo_tf.algorithms.base import Algorithm, defer, undeferred
from mappo_tf.buffers.pixels import CompactObservations, ExpandingBuffer
from mappo_tf.config.algorithms import own_settings
from mappo_tf.config.resuming import fixed_settings
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.imports import import_callable
from mappo_tf.core.quiet_import import load_tensorflow
from mappo_tf.core.redaction import redact
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.opponents import SELF
from mappo_tf.envs.smac_backends import scenario_of
from mappo_tf.runs.metrics import average
from mappo_tf.runtime.self_play import Pool, with_pool

if TYPE_CHECKING:
    from mappo_tf.algorithms.parts.auxiliary import MakeAuxiliary
    from mappo_tf.algorithms.parts.critic import MakeTeamCritic
    from mappo_tf.algorithms.setup import MakeMixer
    from mappo_tf.networks.network import Encoder


def build(
    config: Config,
    spec: EnvSpec,
    *,
    encoder: "Encoder | None" = None,
    critic: "MakeTeamCritic | None" = None,
    auxiliary: "MakeAuxiliary | Sequence[MakeAuxiliary] | None" = None,
    mixer: "MakeMixer | None" = None,
) -> Algorithm:
    """Build the built-in algorithm that `config.algo` names or is marked `@like`, with the given parts swapped in.

    Each part is a class or a function, which is called once for each copy that the algorithm needs:

    encoder(parameters, name, inputs, outputs) gives a function from `[rows, inputs]` to `[rows, outputs]`.
    critic(parameters, name, spec, width) gives one from `(inputs, memory)` to `([T, B, N] values, memory)`.
    auxiliary(parameters, name, spec, width) gives an object with `loss(batch, outputs)`, `reward(batch, outputs)` or
        both. There may be a list of auxiliaries.
    mixer(parameters, name, inputs, state_size) gives a function of `q[rows, inputs]` and `state[rows, state_size]`,
        whose result is `[rows]`.
    """
    return _build(config, spec, {}, encoder=encoder, critic=critic, auxiliary=auxiliary, mixer=mixer)


def _build(config: Config, spec: EnvSpec, common: dict[Hashable, Any], **parts: Any) -> Algorithm:
    """`common` holds what the algorithms of several maps share: see `Setup`."""
    load_tensorflow()
    from mappo_tf.algorithms.parts.critic import own_critic
    from mappo_tf.algorithms.parts.rows import own_encoder, own_mixer
    from mappo_tf.algorithms.parts.trial import check_maker
    from mappo_tf.algorithms.setup import Setup

    given = {kind: part for kind, part in parts.items() if part is not None}
    encoder, critic, auxiliary, mixer = map(given.get, ("encoder", "critic", "auxiliary", "mixer"))
    algorithm = config.algorithm
    algorithm.check_env(spec, config.comm)
    _check_parts(config, spec, given)
    auxiliaries = auxiliary or []
    if not isinstance(auxiliaries, Sequence):
        auxiliaries = [auxiliaries]
    for make in auxiliaries:
        check_maker("auxiliary", make, ["spec", "width"])
    setup = Setup(
        spec=spec,
        agents=config.agents,
        seed=config.seed,
        envs=config.envs,
        rollout=config.rollout,
        lag=config.lag,
        xla=bool(config.xla),
        uses_state=algorithm.uses_state,
        encoder=own_encoder(encoder, config.inputs.frames) if encoder else None,
        critic=own_critic(critic, config.network.width, algorithm.buffer == "rollout") if critic else None,
        auxiliaries=auxiliaries,
        mixer=own_mixer(mixer) if mixer else None,
        common=common,
    )
    built = pkgutil.resolve_name(algorithm.builder)(setup, **_sections(config), **algorithm.options)
    return built._replace(parts={kind: _name_of(part) for kind, part in given.items()}, config=config)


def _build_for_maps(config: Config) -> Algorithm:
    """Build the algorithm for each map on the same weights, and join the training maps' buffers and learners."""
    common: dict[Hashable, Any] = {}
    by_map = {name: _build(config.for_map(name), spec_of_map(config, name), common) for name in config.evaluated_maps}
    trained = [by_map[name] for name in config.maps]
    algorithm = trained[0]._replace(actors_by_map={name: each.actor for name, each in by_map.items()}, config=config)
    if len(trained) == 1:
        return algorithm
    join = pkgutil.resolve_name(str(config.algorithm.joiner))
    joined = functools.cache(lambda: join(trained, **_sections(config)))
    return algorithm._replace(
        buffer=defer(lambda: joined()[0]),
        learner=defer(lambda: joined()[1]),
        figures=lambda clock: average([each.figures(clock) for each in trained]),
    )


def spec_of_map(config: Config, name: str) -> EnvSpec:
    """The spec of one of SMAC's maps, which is the same in the simulator and in the game. No environment is made."""
    from mappo_tf.envs.smac.encoding import Encoder as SmacEncoder

    of_map = config.for_map(name)
    return SmacEncoder(scenario_of(of_map.map, of_map.scenario), of_map.smac).spec


def _sections(config: Config) -> dict[str, Any]:
    return {name: getattr(config, name) for name in config.algorithm.sections}


def as_built(config: Config, algorithm: Algorithm, opponent: str | None = None) -> Config:
    """The settings to store. They name the user's parts, any that their builder has changed, and a trained opponent."""
    parts: dict[str, Any] = dict(algorithm.parts)
    if opponent:
        parts["opponent"] = opponent
    asked = fixed_settings(config)
    used = fixed_settings(algorithm.config or config)
    if changed := {name: value for name, value in used.items() if value != asked.get(name)}:
        parts["settings"] = redact(changed)
    network = config.network
    if "encoder" in parts and network.unit_width:
        network = dataclasses.replace(network, pool_units=False)
    return dataclasses.replace(config, network=network, parts=parts)


def check_algorithm(config: Config, spec: EnvSpec) -> None:
    """Refuse an environment in which the algorithm cannot work, before TensorFlow is loaded."""
    if config.has_own_algorithm and config.algorithm is registry.DEFAULT:
        return  # it need not be like any built-in one, and `build` checks it if it is
    config.algorithm.check_env(spec, config.comm)


def make_algorithm(config: Config, spec: EnvSpec, xla: bool = False) -> Algorithm:
    """Build the algorithm for training. `xla` is `config.xla` as resolved for the chosen device."""
    algorithm = _call_builder(dataclasses.replace(config, xla=xla), spec, acting_only=False)
    buffer = undeferred(algorithm.buffer)
    learner = undeferred(algorithm.learner)
    observations = CompactObservations(spec)
    if observations.fields and not all(getattr(role, "takes_compact_rows", False) for role in (buffer, learner)):
        buffer = ExpandingBuffer(buffer, observations)
    return _with_pool_if_self_play(algorithm._replace(buffer=buffer, learner=learner), config)


def make_actor(config: Config, spec: EnvSpec, xla: bool = False) -> Algorithm:
    """Build only what acting needs: `weights`, `actor` and `briefing`, and no optimiser, target network or replay."""
    return _call_builder(dataclasses.replace(config, xla=xla), spec, acting_only=True)


def make_explorer(config: Config, spec: EnvSpec, xla: bool = False) -> Algorithm:
    """Like `make_actor`, for collecting apart from the learner. Its `briefing` can be set from the learner's."""
    return _with_pool_if_self_play(make_actor(config, spec, xla), config)


def _with_pool_if_self_play(algorithm: Algorithm, config: Config) -> Algorithm:
    if config.opponent != SELF:
        return algorithm
    make_player = functools.partial(make_actor, config.for_map(config.maps[0]))
    return with_pool(algorithm, Pool(algorithm, make_player, config.snapshots, config.self_play.interval))


def _call_builder(config: Config, spec: EnvSpec, acting_only: bool) -> Algorithm:
    if len(config.evaluated_maps) > 1:
        return _build_for_maps(config)
    if not config.has_own_algorithm:
        return build(config, spec)
    load_tensorflow()
    builder = import_callable(config.algo, "algo")
    settings = own_settings(config.algo, builder, config.algo_args)
    algorithm = builder(config, spec) if settings is None else builder(config, spec, settings)
    if not isinstance(algorithm, Algorithm):
        raise UserError(
            f"{config.algo} returned {type(algorithm).__name__}. Return an Algorithm, as mappo_tf.extend.build does."
        )
    if missing := algorithm.lacks(acting_only):
        raise UserError(f"The algorithm that {config.algo} returned has no {missing}, which the loop needs. Add it.")
    return algorithm


def _check_parts(config: Config, spec: EnvSpec, kinds: Collection[str]) -> None:
    """Refuse the kinds of part that have no place in this algorithm."""
    for kind in kinds:
        if kind not in config.algorithm.parts:
            takers = [name for name, algorithm in registry.ALGORITHMS.items() if kind in algorithm.parts]
            raise UserError(
                f"{config.algorithm.name} has no place for {kind}=, which is for {', '.join(takers)}. "
                f'Leave it out, or mark {config.algo} with @like("{takers[0]}").'
            )
    if "encoder" in kinds and config.network.general:
        raise UserError("encoder= replaces the layers that make the network fit any team. Use --preset default.")
    if "critic" in kinds and spec.turn_based:
        raise UserError(
            "critic= is for agents that act at once. These take turns, so a batch sets moves from different steps "
            "side by side, and a critic that saw the whole team would mix them up. Leave it out."
        )
    if "auxiliary" in kinds and config.q.action_input:
        raise UserError(
            "auxiliary= needs each agent's hidden features, and q.action_input has them for each candidate action. "
            "Leave one of them out."
        )


def _name_of(part: Any) -> str:
    if isinstance(part, Sequence):
        return ", ".join(map(_name_of, part))
    if isinstance(part, functools.partial):
        return _name_of(part.func)
    return f"{part.__module__}.{getattr(part, '__qualname__', type(part).__qualname__)}".replace(".<locals>", "")
