"""What a run says about itself as it starts."""

from collections.abc import Iterator

from mappo_tf.algorithms.base import Clock
from mappo_tf.config.settings import Config
from mappo_tf.core.schedule import Schedule
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.policies import assign
from mappo_tf.runtime.process_setup import Device

_NETWORKS = {"lstm": "an LSTM", "gru": "a GRU", "none": "no recurrent cell"}


def describe_training(config: Config, spec: EnvSpec, device: Device) -> Iterator[str]:
    policies = assign(config.policies, spec)
    if len(policies) > 1:
        teams = (", ".join(spec.names[i] for i in agents) for agents in policies.values())
        yield f"Policies:    {len(policies)}, for {'; '.join(teams)}"
    algo = config.algo if config.comm == "none" else f"{config.algo} with {config.comm}"
    envs = "1 environment" if config.envs == 1 else f"{config.envs} environments"
    plan = f"{algo} for {config.length} in {envs}"
    learners = f"{config.learners} learners in the cluster" if config.ray.learners else device.description
    yield f"Training:    {plan}, on {learners}"
    if not config.has_own_algorithm:  # there is no telling what a user's own builds
        unit_layers = " and shared layers for units" if config.network.unit_width else ""
        yield f"Network:     {config.network.width} units wide, with {_NETWORKS[config.network.cell]}{unit_layers}"
    if config.workers:
        pace = f"with a lag of {config.ray.lag}" if config.ray.lag else "synchronous"
        yield f"Workers:     {config.workers}, {pace}, on {config.ray.address or 'a local Ray'}"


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
    courses = [
        f"{name} {_course(each, now, config)}" for name, each in schedules.items() if config.algorithm.reads(name)
    ]
    return "Rates:       " + "\n             ".join(courses)


def _decaying(rate: float, decay: Schedule) -> Schedule:
    return decay._replace(start=rate * decay.start, final=rate * decay.final)


def _course(schedule: Schedule, now: Clock, config: Config) -> str:
    if schedule.episodes:
        unit, length, limit = "episode", schedule.episodes, config.episodes
    else:
        unit, length, limit = "step", schedule.steps, config.total_steps
    end = min(length, limit or length)
    first, last = schedule.at(*now), schedule.at(end, end)
    if first == last:
        return f"{first:.3g} throughout"
    return f"{first:.3g} to {last:.3g} by {unit} {end:,}"
