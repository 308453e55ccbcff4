"""The lines that describe a run as it starts."""

from collections.abc import Iterator, Sequence

from mappo_tf.algorithms.base import Clock
from mappo_tf.config.settings import Config
from mappo_tf.core.schedule import Schedule
from mappo_tf.envs.adapters.checking import WIDE_STATE
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.opponents import SELF, evaluated_against
from mappo_tf.envs.pictures import Picture
from mappo_tf.envs.policies import assign
from mappo_tf.reports.fidelity import map_caution
from mappo_tf.runtime.process_setup import Device

_NETWORKS = {"lstm": "an LSTM", "gru": "a GRU", "none": "no recurrent cell"}


def describe_training(config: Config, spec: EnvSpec, device: Device) -> Iterator[str]:
    for name in config.evaluated_maps:
        if caution := map_caution(config.env, name):
            yield f"Caution:     {caution}"
    if config.opponent == SELF:
        against = evaluated_against(config.opponent)
        yield f"Self-play:   against its latest {config.snapshots} snapshots; evaluations are against {against}"
    if config.eval.maps:
        yield f"Held out:    {config.eval.maps}, only evaluated"
    policies = assign(config.policies, spec)
    if len(policies) > 1:
        teams = (", ".join(spec.names[i] for i in agents) for agents in policies.values())
        yield f"Policies:    {len(policies)}, for {'; '.join(teams)}"
    algo = config.algo if config.comm == "none" else f"{config.algo} with {config.comm}"
    envs = "1 environment" if config.envs == 1 else f"{config.envs} environments"
    plan = f"{algo} for {config.length} in {envs}"
    cluster = "the cluster" if config.ray.address else "a local Ray"
    learners = f"{config.learners} learners in {cluster}" if config.ray.learners else device.description
    yield f"Training:    {plan}, on {learners}"
    if config.algorithm.acts_centrally:
        yield "Execution:   centralised: each agent sees all observations, and the actions chosen before its own"
    if config.preset == "gpu":
        overlap = ", collecting during each update" if config.overlap else ""
        yield f"Preset:      gpu{overlap}; --preset default has the sizes for a CPU"
    if not config.has_own_algorithm:  # a user's own algorithm may build any network
        unit_layers = " and shared layers for units" if config.network.unit_width else ""
        unit_layers += ", for any team" if config.network.general else ""
        yield f"Network:     {config.network.width} units wide, with {_NETWORKS[config.network.cell]}{unit_layers}"
    if config.workers:
        pace = f"with a lag of {config.lag}" if config.lag else "synchronous"
        yield f"Workers:     {config.workers}, {pace}, on {config.ray.address or 'a local Ray'}"


def describe_built(config: Config, spec: EnvSpec) -> Iterator[str]:
    """What is known once the algorithm is built: the user's parts, and what becomes of pictures and a wide state."""
    for kind, name in config.parts.items():
        if kind != "settings":
            instead = ", in place of unit pooling too" if kind == "encoder" and config.network.unit_width else ""
            yield f"{kind.capitalize() + ':':13}{name}{instead}"
    if changed := config.parts.get("settings"):
        yield f"Builder:     sets {', '.join(f'{name} to {value}' for name, value in changed.items())}"

    pictures_in = config.network.pictures_in
    observed = [picture for space in spec.observation_spaces for picture in pictures_in(space)]
    if observed and "encoder" not in config.parts:
        yield f"Pictures:    {_sizes(observed)} in observations, through a convolutional network"
    width = spec.agent_state_size or spec.state_size
    is_own_state = spec.state_size > spec.n_agents * spec.obs_size
    if config.algorithm.uses_state and config.backend.reads("env_state") and width > WIDE_STATE and is_own_state:
        pictures = pictures_in(spec.state_space)
        content = f", with pictures of {_sizes(pictures)} for a convolutional network" if pictures else ""
        yield f"State:       {width:,} numbers{content}; --env-state false has the critic read the observations"


def _sizes(pictures: Sequence[Picture]) -> str:
    return " and ".join(dict.fromkeys(f"{picture.shape[1]} x {picture.shape[2]}" for picture in pictures))


def describe_rates(config: Config, now: Clock) -> str:
    """What the learning rates, the entropy weight and epsilon do from `now` to the run's end."""
    ppo, td = config.ppo, config.td
    schedules = {"ppo.lr": _decaying(ppo.lr, ppo.lr_decay)}
    if ppo.critic_lr:
        schedules["ppo.critic_lr"] = _decaying(ppo.critic_lr, ppo.lr_decay)
    schedules["ppo.entropy"] = ppo.entropy_schedule
    if not (config.algorithm.has_only_an_actor and config.actor.lr):
        schedules["td.lr"] = _decaying(td.lr, td.lr_decay)
    if config.actor.lr:
        schedules["actor.lr"] = _decaying(config.actor.lr, td.lr_decay)
    schedules["epsilon"] = config.epsilon.schedule
    lines = [
        f"{name} {_describe_schedule(schedule, now, config)}"
        for name, schedule in schedules.items()
        if config.algorithm.reads(name)
    ]
    return "Rates:       " + "\n             ".join(lines)


def _decaying(rate: float, decay: Schedule) -> Schedule:
    return decay._replace(start=rate * decay.start, final=rate * decay.final)


def _describe_schedule(schedule: Schedule, now: Clock, config: Config) -> str:
    if schedule.episodes:
        unit, length, limit = "episode", schedule.episodes, config.episodes
    else:
        unit, length, limit = "step", schedule.steps, config.total_steps
    end = min(length, limit or length)
    first, last = schedule.at(*now), schedule.at(end, end)
    if first == last:
        return f"{first:.3g} throughout"
    return f"{first:.3g} to {last:.3g} by {unit} {end:,}"
