"""From what a user types after `--map` to a scenario."""

import contextlib
import functools
import re
from pathlib import Path

from mappo_tf.core import schema
from mappo_tf.core.errors import UserError, suggest
from mappo_tf.core.yaml_files import read_yaml
from mappo_tf.envs.battle.catalogue import DATA, unit_types
from mappo_tf.envs.battle.ranges import LineUpRange
from mappo_tf.envs.battle.scenario import LINE_UP_STARTS, Group, Point, Scenario, line_up_limit
from mappo_tf.envs.smac.v2 import V2_MAPS, AnyScenario, named_scenario
from mappo_tf.envs.smac.v2_config import V2File, is_v2_file, read_v2_file

_ARMY = r"(?:[1-9]\d{0,5}[a-z]+)+"
_LINE_UP = re.compile(rf"({_ARMY})(?:_vs_({_ARMY}))?")
_RANGE = re.compile(r"(\d{1,6})-(\d{1,6})((?:[a-z]+(?:\+[a-z]+)*)?)")


@functools.cache
def built_in_maps() -> dict[str, Scenario]:
    return schema.convert(dict[str, Scenario], read_yaml(DATA / "maps.yaml"), "maps")


def is_scenario_file(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def names_a_scenario(name: str) -> bool:
    """Whether `find_map` knows this name. If so, it cannot serve as the label of another scenario."""
    try:
        find_map(name)
    except UserError:
        return False
    return True


def find_map(name: str) -> tuple[str, AnyScenario]:
    """The proper name and the scenario of one map.

    That is a map of SMAC or SMACv2, a line-up such as `4s6z_vs_4s7z`, a range such as `3-5s+z`, or a YAML file.
    """
    if is_scenario_file(name):
        read = _read_file(name)
        return Path(name).stem, read.scenario if isinstance(read, V2File) else read
    if match := _RANGE.fullmatch(name.strip().lower()):
        types = tuple(_unit_of(letter, name) for letter in match[3].split("+") if letter)
        return match[0], LineUpRange((int(match[1]), int(match[2])), types)
    plain = name.strip().lower().replace("-", "_")
    for known, scenario in built_in_maps().items():
        if known.lower() == plain:
            return known, scenario
    if found := named_scenario(plain):
        return found
    if match := _LINE_UP.fullmatch(plain):
        allies = _army(name, match[1], LINE_UP_STARTS[0])
        enemies = _army(name, match[2] or match[1], LINE_UP_STARTS[1])
        units = sum(group.count for group in allies + enemies)
        return plain, Scenario(allies, enemies, terrain="lane", limit=line_up_limit(units))
    meant = f"{plain.removeprefix('10gen_')}_5_vs_5"  # the package names only the race
    advice = f"Did you mean {meant}?" if meant in V2_MAPS else suggest(name, [*built_in_maps(), *V2_MAPS])
    raise UserError(
        f"There is no map called {name!r}. {advice} "
        "A line-up such as 12m_vs_14m or zerg_7_vs_9, a range such as 3-10m and a scenario in a .yaml file work too."
    )


def split_maps(text: str, folder: Path = Path()) -> list[str]:
    """The maps in a list such as `3m,8m`. The path of a file that exists, relative to `folder`, may contain commas."""
    pieces = text.split(",")
    names = []
    while pieces:
        paths = (",".join(pieces[:end]).strip() for end in range(len(pieces), 1, -1))
        name = next((path for path in paths if _is_file(folder, path)), pieces[0].strip())
        del pieces[: name.count(",") + 1]
        names.append(name)
    return [name for name in names if name] or [text]


def split_range(name: str, scenario: LineUpRange) -> dict[str, LineUpRange]:
    """The parts of a range, each named after its sizes."""
    parts = scenario.split()
    if len(parts) == 1:
        return {name: scenario}
    match = _RANGE.fullmatch(name)
    before, after = ("", match[3]) if match else (f"{name}_", "")
    return {f"{before}{part.sizes[0]}-{part.sizes[1]}{after}": part for part in parts}


def v2_file(name: str) -> V2File | None:
    """What the file says, if this map is one of SMACv2's files. Those hold settings beside their scenario."""
    read = _read_file(name) if is_scenario_file(name) else None
    return read if isinstance(read, V2File) else None


def _is_file(folder: Path, name: str) -> bool:
    with contextlib.suppress(OSError):  # a long list of maps is too long for a file's name
        return is_scenario_file(name) and (folder / Path(name).expanduser()).is_file()
    return False


def _read_file(name: str) -> Scenario | LineUpRange | V2File:
    path = Path(name).expanduser()
    values = read_yaml(path)
    try:
        if is_v2_file(values):
            return read_v2_file(values)
        is_range = "sizes" in (str(key).strip().lower() for key in values)
        return schema.build(LineUpRange, values) if is_range else schema.build(Scenario, values)
    except UserError as error:
        raise error.at(str(path)) from None


def _army(name: str, text: str, at: Point) -> tuple[Group, ...]:
    """The groups that `text`, such as `3s5z`, spells out. It is one side of the line-up `name`."""
    return tuple(Group(_unit_of(letter, name), at, int(count)) for count, letter in re.findall(r"(\d+)([a-z]+)", text))


def _unit_of(letter: str, name: str) -> str:
    units = {unit_type.letter: unit for unit, unit_type in unit_types().items()}
    if letter not in units:
        raise UserError(
            f"There is no map called {name!r}, and {letter!r} stands for no unit. "
            f"The letters are: {', '.join(f'{letter} {unit}' for letter, unit in units.items())}."
        )
    return units[letter]
