"""Recording a battle, and deciding what each frame shows. The animation and the page only paint that."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mappo_tf.envs.base import Episode
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.engine import Simulator
from mappo_tf.envs.battle.records import HIT, LOOPS_PER_SECOND, MISSILE, NOBODY, WALK
from mappo_tf.envs.battle.scenario import BORDER
from mappo_tf.envs.starcraft.units import Trace
from mappo_tf.viewer.choices import Choices

LOOPS_PER_FRAME = 2
MAX_FRAMES = 2000
"""A longer battle keeps only every second frame, then every fourth, and so on."""

_NO_HITS = np.empty(0, HIT)

COLOURS = {
    "#": "#11151c",
    ".": "#2c3440",
    "/": "#414b59",
    "^": "#566172",
    "=": "#6b5843",
    "ally": "#4da3ff",
    "enemy": "#ff6b5e",
    "health": "#6fdc7a",
    "shield": "#9fe8ff",
    "heal": "#6fdc7a",
    "blast": "#ffd166",
    "text": "#e8ecf2",
}


class UnitStyle(NamedTuple):
    """How a unit is drawn: all that stays the same throughout a battle."""

    label: str
    name: str
    side: str
    radius: float
    max_health: float
    max_shield: float
    aloft: bool
    """Others can pass under it, so it is drawn translucent."""
    heals: bool


class Frame(NamedTuple):
    """The shapes to draw at one moment, in map coordinates."""

    seconds: float
    units: list[tuple[Any, ...]]
    """The living units, with flyers last: index, x, y, health, shield."""
    lines: list[tuple[Any, ...]]
    """Who attacks or heals whom, and beams: colour, x, y, x, y, and whether a shot left in this frame."""
    circles: list[tuple[Any, ...]]
    """Missiles and bursts: colour, x, y, radius."""


@dataclass(frozen=True)
class Recording:
    """One battle, ready to be drawn."""

    title: str
    simulated: bool
    outcome: str
    terrain: list[str]
    """The rows worth showing, from north to south."""
    west: int
    north: int
    """The map coordinates of the top left corner of `terrain`."""
    units: list[UnitStyle]
    frames: list[Frame]
    number: int = 1
    """Its place among the evaluation's episodes, from 1."""
    choices: Choices | None = None


class Recorder:
    """Follows one episode of a simulator's first battle, after `skip` others, without changing it."""

    def __init__(self, simulator: Simulator, skip: int = 0) -> None:
        self._simulator = simulator
        self._starts_to_come = skip + 1
        self._frames: list[Frame] = []
        self._loops = 0
        self._stride = LOOPS_PER_FRAME
        self._latest = simulator.units[0].copy()
        self._in_last_frame = self._latest
        simulator.watcher = self._watch

    def recording(self, title: str, episode: Episode) -> Recording:
        cells = np.array([list(row) for row in self._simulator.scenario.rows])
        cells = np.pad(cells[BORDER:-BORDER, BORDER:-BORDER], BORDER, constant_values="#")
        return _recording(title, episode, cells, self._in_last_frame, self._frames, simulated=True)

    def _watch(self, new_battle: bool) -> None:
        if new_battle:
            self._starts_to_come -= 1
        if self._starts_to_come > 0:
            return
        if new_battle and self._frames:
            self._simulator.watcher = None
            if self._latest is not self._in_last_frame:
                self._add_frame(_NO_HITS)
            return
        self._latest = self._simulator.units[0].copy()
        if new_battle:
            self._in_last_frame = self._latest
        else:
            self._loops += 1
        if self._loops % self._stride == 0:
            self._add_frame(self._simulator.hits[0, : self._simulator.battles["hits"][0]])
        if len(self._frames) > MAX_FRAMES:
            self._frames = self._frames[::2]
            self._stride = 2 * self._stride

    def _add_frame(self, hits: np.ndarray) -> None:
        self._frames.append(_frame(self._loops, self._latest, self._in_last_frame, hits))
        self._in_last_frame = self._latest


def recording_of_trace(title: str, episode: Episode, trace: Trace) -> Recording:
    """An episode of StarCraft II, with one frame for each step."""
    _, first_units = trace.steps[0]
    frames = []
    before = first_units
    for loops, units in trace.steps:
        frames.append(_frame(loops, units, before, _NO_HITS))
        before = units
    cells = np.where(trace.walkable.T, ".", "#")
    return _recording(title, episode, cells, first_units, frames, simulated=False)


def _recording(
    title: str, episode: Episode, cells: np.ndarray, units: np.ndarray, frames: list[Frame], simulated: bool
) -> Recording:
    """The terrain, `cells` (`[y, x]`), is cropped to the open ground and wherever a unit has been."""
    ground_ys, ground_xs = np.nonzero(cells != "#")
    unit_xs, unit_ys = np.array([(x, y) for frame in frames for _, x, y, *_ in frame.units], int).T
    west, east = _span(np.concatenate([ground_xs, unit_xs]), size=cells.shape[1])
    south, north = _span(np.concatenate([ground_ys, unit_ys]), size=cells.shape[0])
    return Recording(
        title=title,
        simulated=simulated,
        outcome=_outcome(episode),
        terrain=["".join(row) for row in cells[south:north, west:east][::-1]],
        west=west,
        north=north,
        units=[_style(unit) for unit in units],
        frames=frames,
    )


def _span(cells: np.ndarray, size: int) -> tuple[int, int]:
    """The start and the stop of a slice that covers these cells of one axis, with a margin of one."""
    return max(int(cells.min()) - 1, 0), min(int(cells.max()) + 2, size)


def _outcome(episode: Episode) -> str:
    if episode["win_rate"]:
        return "won"
    return "timed out" if episode["timeout_rate"] else "lost"


def _frame(loops: int, units: np.ndarray, before: np.ndarray, hits: np.ndarray) -> Frame:
    """`before` are the units of the previous frame, which tell who has fired or died since."""
    frame = Frame(loops / LOOPS_PER_SECOND, [], [], [])
    for i in np.argsort(units["movement"], kind="stable").tolist():
        unit = units[i]
        if unit["health"] <= 0:
            if before[i]["health"] > 0 and unit["burst_radius"]:
                frame.circles.append(("blast", *_rounded(unit["x"], unit["y"], unit["burst_radius"])))
            continue
        frame.units.append((i, *_rounded(unit["x"], unit["y"], unit["health"], unit["shield"])))
        fired = bool(unit["cooldown"] > max(before[i]["cooldown"], 0))
        target = unit["target"]
        if fired and target == NOBODY:  # it has killed its target, or given it up
            target = before[i]["target"]
        if target != NOBODY and (unit["planted"] or fired):
            ends = _rounded(unit["x"], unit["y"], units[target]["x"], units[target]["y"])
            frame.lines.append(("heal", *ends, True) if unit["heal_rate"] else (_side(unit), *ends, fired))
        if unit["sweep"]:
            dx, dy = unit["aim_y"] * unit["beam_length"] / 2, -unit["aim_x"] * unit["beam_length"] / 2
            x, y = unit["shot_x"], unit["shot_y"]
            frame.lines.append(("blast", *_rounded(x - dx, y - dy, x + dx, y + dy), True))
    for hit in hits[hits["kind"] == MISSILE]:
        frame.circles.append(("blast", *_rounded(hit["x"], hit["y"], 0.12)))
    return frame


def _rounded(*values: float) -> tuple[float, ...]:
    return tuple(round(float(value), 2) for value in values)


def _side(unit: np.void) -> str:
    return "enemy" if unit["enemy"] else "ally"


def _style(unit: np.void) -> UnitStyle:
    name, unit_type = list(unit_types().items())[unit["kind"]]
    return UnitStyle(
        label=unit_type.letter,
        name=name.replace("_", " "),
        side=_side(unit),
        radius=unit_type.radius,
        max_health=unit_type.health if unit["max_health"] else 0,  # 0 marks a slot without a unit
        max_shield=unit_type.shield,
        aloft=bool(unit["movement"] != WALK),
        heals=bool(unit["heal_rate"]),
    )
