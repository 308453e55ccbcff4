"""The general network treats all units alike, whatever their order, their number and the map's columns."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.maps import find_map
from mappo_tf.envs.battle.ranges import LineUpRange
from mappo_tf.envs.battle.records import FIRST_TARGET, UNIT
from mappo_tf.envs.battle.vec_env import BattleVecEnv
from mappo_tf.envs.smac.encoding import Encoder
from mappo_tf.envs.smac.options import SmacOptions
from mappo_tf.networks.agent import MultiAgentNetwork, ValueNetwork
from mappo_tf.networks.general import type_features
from mappo_tf.networks.parameters import Parameters
from tests.helpers import random_actions, tiny

OPTIONS = SmacOptions(state_last_action=False)
AGENTS = tiny(preset="general", network={"unit_width": 8, "head_gain": 1}).agents
STEPS = 3
PATHS = pytest.mark.parametrize("in_loops", [False, True], ids=["tensorflow", "loops"])


def fight(name, seed):
    """The scenario, and the units of a few steps in which the sides have met, `[T, B, units]`."""
    scenario = find_map(name)[1]
    env, random = BattleVecEnv(scenario, OPTIONS, size=4), np.random.default_rng(seed)
    seen = env.reset(seed)
    units = []
    for _ in range(9 + STEPS):
        seen = env.step(random_actions(random, seen.action_mask)).observation
        units.append(env.simulator.units.copy())
    assert seen.action_mask[..., FIRST_TARGET:].any()
    return scenario, np.stack(units[-STEPS:])


class Played:
    """What the networks make of these units, in the columns of this scenario."""

    def __init__(self, scenario, units, in_loops, options=OPTIONS, central=True, change=lambda obs: obs):
        encoder = Encoder(scenario, options)
        seen = [encoder.observe(each, np.zeros(len(each), int)) for each in units]
        inputs = {name: np.stack([getattr(x, name) for x in seen]) for name in seen[0].as_dict()}
        inputs["first"] = np.zeros(units.shape[:2], bool)
        inputs["shared/previous_action"] = np.eye(encoder.n_actions, dtype=np.float32)[
            units["last_action"][..., : scenario.n_agents].clip(0, FIRST_TARGET)
        ]
        inputs["obs"] = change(inputs["obs"])
        self.legal = inputs["action_mask"] & inputs["alive"][..., None]
        inputs = {name: tf.constant(x) for name, x in inputs.items()}

        self.parameters = Parameters(0)
        actor = MultiAgentNetwork(self.parameters, "actor", encoder.spec, AGENTS)
        critic = ValueNetwork(self.parameters, actor.agents[0], AGENTS, central=central)
        for name, weight in self.parameters.variables.items():  # so that no bias is zero
            weight.assign_add(0.1 * np.random.default_rng(len(name)).standard_normal(weight.shape))
        wanted = tf.ones_like(inputs["alive"]) if in_loops else None
        with tf.GradientTape() as tape:
            (logits,) = actor.unroll(inputs, {}, wanted)
            values, _ = critic.run(inputs, {critic.name: None}, wanted)
            loss = tf.reduce_sum(tf.sin(logits[self.legal])) + tf.reduce_sum(tf.sin(values[inputs["alive"]]))
        self.logits = np.where(self.legal, logits, 0)
        self.values = np.where(inputs["alive"], values, 0)
        self.gradients = tape.gradient(loss, self.parameters.variables)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=2e-4 * np.abs(expected).max())


@PATHS
@pytest.mark.parametrize(
    ("name", "seed"), [("5m_vs_6m", 0), ("1c3s5z", 1), ("3h4zg_vs_2m2r1v", 2), ("protoss_4_vs_6", 3)]
)
def test_permuting_the_units_permutes_the_outputs(name, seed, in_loops):
    scenario, units = fight(name, seed)
    random = np.random.default_rng(seed)
    allies, enemies = random.permutation(scenario.n_agents), random.permutation(scenario.n_enemies)
    before = Played(scenario, units, in_loops)
    after = Played(scenario, units[..., [*allies, *(scenario.n_agents + enemies)]].copy(order="C"), in_loops)
    actions = [*range(FIRST_TARGET), *(FIRST_TARGET + enemies)]
    close(after.logits, before.logits[:, :, allies][..., actions])
    close(after.values, before.values[:, :, allies])
    assert not np.allclose(after.logits, before.logits, atol=1e-2)


@PATHS
def test_a_healers_outputs_follow_its_allies(in_loops):
    """SMAC gives a healer's flag for enemy j the mask of ally j, so those flags are cleared on both sides."""
    scenario, units = fight("4m1v", 0)
    block = Encoder(scenario, OPTIONS).spec.units.enemies

    def without_flags(obs):
        obs[..., block.start : block.end : block.width] = 0
        return obs

    order = [3, 0, 2, 1, 4]
    before = Played(scenario, units, in_loops, change=without_flags)
    after = Played(scenario, units[..., [*order, *range(5, 10)]].copy(order="C"), in_loops, change=without_flags)
    assert before.legal[:, :, 4, FIRST_TARGET:].sum() > STEPS
    close(after.logits[:, :, 4, FIRST_TARGET:], before.logits[:, :, 4, FIRST_TARGET:][..., order])


def in_a_range(scenario, units, wider):
    """The same battles among the slots of a wider range, whose columns have shields and all the types."""
    moved = np.zeros((*units.shape[:2], wider.n_agents + wider.n_enemies), UNIT)
    moved[..., : scenario.n_agents] = units[..., : scenario.n_agents]
    moved[..., wider.n_agents :][..., : scenario.n_enemies] = units[..., scenario.n_agents :]
    moved["enemy"][..., wider.n_agents :] = True
    bits = [wider.types.index(name) for name in unit_types()]
    moved["type_bit"] = np.take(bits, moved["kind"])
    return moved


@PATHS
@pytest.mark.parametrize("central", [True, False])
@pytest.mark.parametrize("name", ["3m", "1m_vs_2zg", "2s3z", "3s_vs_5z", "MMM", "2c_vs_3m2h"])
def test_absent_units_and_further_columns_change_no_output_or_gradient(name, central, in_loops):
    scenario, units = fight(name, 0)
    wider = LineUpRange((1, 12), types=tuple(unit_types()))
    alone = Played(scenario, units, in_loops, central=central)
    padded = Played(wider, in_a_range(scenario, units, wider), in_loops, central=central)
    _, _, agents, actions = alone.logits.shape
    close(padded.logits[:, :, :agents, :actions], alone.logits)
    close(padded.values[:, :, :agents], alone.values)
    assert alone.gradients.keys() == padded.gradients.keys()
    for weight, gradient in alone.gradients.items():
        if gradient is None:  # a lone agent has no allies
            assert not np.any(padded.gradients[weight])
        else:
            close(padded.gradients[weight], gradient)


@pytest.mark.parametrize("name", ["MMM2", "terran_5_vs_5", "1z_vs_2m"])
@pytest.mark.parametrize(
    "options", [{}, {"obs_timestep_number": True, "obs_pathing_grid": True}, {"obs_all_health": False}], ids=str
)
def test_the_compiled_loops_agree_with_tensorflow(name, options):
    scenario, units = fight(name, 1)
    options = dataclasses.replace(OPTIONS, **options)
    spec = Encoder(scenario, options).spec
    assert spec.units.allies.end + len(spec.unit_features.own.names) == spec.obs_size
    plain, compiled = (Played(scenario, units, in_loops, options) for in_loops in (False, True))
    close(compiled.logits, plain.logits)
    for weight, gradient in plain.gradients.items():
        if gradient is not None:
            close(compiled.gradients[weight], gradient)


def test_the_figures_tell_every_type_from_the_others():
    assert np.linalg.matrix_rank([type_features(unit) for unit in unit_types().values()]) == len(unit_types())
