"""From the saved results, write the tables of docs/fidelity.md and the cautions that runs and reports show."""

import argparse
import json
import re
from collections.abc import Callable
from pathlib import Path

from experiments import pages
from experiments.fidelity import agreement
from experiments.fidelity.curves import BENCHMARKS
from experiments.pages import Table
from experiments.results import Record, saved
from mappo_tf.envs.battle import RULES_VERSION
from mappo_tf.envs.battle.maps import built_in_maps
from mappo_tf.envs.smac.v2 import V2_MAPS
from mappo_tf.reports.fidelity import CAUTIONS

PAGE = Path(__file__).parents[2] / "docs/fidelity.md"


def by_map() -> Table:
    headings = ("The game's policies", "Heuristic", "Best script", "QMIX's curve")
    random_play = {row["map"]: _signed(row["return_gap_percent"]) + "%" for row in saved("fidelity_random")}
    for name in sorted(built_in_maps(), key=lambda name: agreement.VERDICTS.index(agreement.verdict(name))):
        cells = [f"**{each.cell}**" if each.caution else each.cell for each in agreement.findings(name)]
        yield {
            "Map": f"`{name}`",
            "Verdict": agreement.verdict(name),
            **dict(zip(headings, cells, strict=True)),
            "Random play's return": random_play.get(name, ""),
        }


def gaps() -> Table:
    for row in saved("fidelity_gaps"):
        yield {
            "Part": row["part"],
            "Policies": row["policies"],
            "Mean absolute gap": f"{float(row['mean_absolute_gap']):.1f}",
            "Mean signed gap": _signed(row["mean_signed_gap"], 1),
            "Largest gap": _signed(row["largest_gap"]),
        }


def policies() -> Table:
    for row in sorted(saved("fidelity_policies"), key=lambda row: row["part"]):
        yield {
            "Policy": row["policy"] + ("" if row["measured_for_this_file"] == "True" else " †"),
            "Part": row["part"],
            "Wins": f"{float(row['real']):.0f} / {float(row['simulated']):.0f}",
            "Gap": _signed(row["gap"]),
            "Return": _both(row, "return"),
            "Length": _both(row, "length"),
        }


def random_play() -> Table:
    for row in saved("fidelity_random"):
        yield {
            "Map": f"`{row['map']}`",
            "Return": f"{row['real_return']} ± {row['real_return_error']} / {row['simulated_return']}",
            "Length": f"{row['real_length']} ± {row['real_length_error']} / {row['simulated_length']}",
            "Wins here": row["simulated_win_percent"],
        }


def scripts() -> Table:
    for row in saved("fidelity_scripts"):
        yield {
            "Map": f"`{row['map']}`",
            "Opening": row["opening"],
            "Script": row["script"],
            "Wins": f"{float(row['win_percent']):.0f}",
        }


def curves() -> Table:
    return _curves(BENCHMARKS["smac"].results)


def v2_curves() -> Table:
    return _curves(BENCHMARKS["smacv2"].results)


def v2_random_play() -> Table:
    for row in saved("fidelity_v2_random"):
        yield {
            "Map": f"`{row['map']}`",
            "Episodes in the game": row["real_episodes"],
            "Length": f"{row['real_length']} ± {float(row['real_length_error']):.0f} / {row['simulated_length']}",
            "Gap": _signed(row["length_gap_percent"]) + "%",
            "Return": _both(row, "return"),
            "Dead enemies": _both(row, "dead_enemies"),
        }


def v2_open_loop() -> Table:
    for row in saved("fidelity_v2_open_loop"):
        yield {"Map": f"`{row['map']}`", "Wins": f"{row['real']} / {row['simulated']}"}


def _curves(name: str) -> Table:
    points = saved(name)
    steps = sorted({int(point["step"]) for point in points})
    for row in saved(f"{name}_gaps"):
        wins = {
            int(point["step"]): f"{float(point['real']):.0f} / {float(point['simulated']):.0f}"
            for point in points
            if point["map"] == row["map"]
        }
        yield {
            "Map": f"`{row['map']}`",
            "Seeds": row["seeds"],
            **{f"{step // 1000}k": wins.get(step, "") for step in steps},
            "Mean gap": f"{float(row['mean_absolute_gap']):.1f}",
            "Gap over steps": f"{float(row['absolute_gap_over_steps']):.1f}",
        }


def one_step() -> Table:
    for row in saved("fidelity_one_step"):
        figures = {"Median": row["median"], "Mean": row["mean"], "90th percentile": row["p90"]}
        yield {"Error": row["error"].capitalize(), **figures}


def replays() -> Table:
    for row in saved("fidelity_replays"):
        yield {
            "Policy": row["policy"],
            "Mean length": _both(row, "length"),
            "Gap": _signed(row["length_gap_percent"]) + "%",
            "Median length": _both(row, "median_length"),
            "Allies die at": _both(row, "ally_death"),
            "Enemies die at": _both(row, "enemy_death"),
        }


TABLES: dict[str, Callable[[], Table]] = {
    table.__name__: table
    for table in (
        *(by_map, gaps, policies, random_play, scripts, curves, one_step, replays),
        *(v2_random_play, v2_open_loop, v2_curves),
    )
}


def _both(row: Record, name: str) -> str:
    return f"{row[f'real_{name}'] or '?'} / {row[f'simulated_{name}']}"


def _signed(cell: str, decimals: int = 0) -> str:
    value = round(float(cell), decimals)
    return f"{value:+.{decimals}f}".replace("-", "\N{MINUS SIGN}") if value else "0"


def with_tables(page: str) -> str:
    """The page with today's tables. A benchmark's curves follow `<!-- figure: NAME -->`, once they are measured."""
    page = pages.with_tables(page, TABLES)
    return re.sub(r"(<!-- figure: (\w+) -->\n)(\n!\[.*\n)?", lambda found: found[1] + _figure(found[2]), page)


def _figure(name: str) -> str:
    benchmark = BENCHMARKS[name]
    if not saved(benchmark.results):
        return ""
    return f"\n![QMIX's learning curves in the game and here]({benchmark.figure.name})\n"


def cautions() -> dict[str, list[str]]:
    return {name: found for name in (*built_in_maps(), *V2_MAPS) if (found := agreement.cautions(name))}


def main() -> None:
    argparse.ArgumentParser("python -m experiments.fidelity.publish", description=__doc__).parse_args()
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    # Those of earlier rules stay, for the reports on runs that were trained under them.
    by_version = json.loads(CAUTIONS.read_bytes()) | {str(RULES_VERSION): cautions()}
    CAUTIONS.write_text(json.dumps(by_version, indent=2) + "\n")


if __name__ == "__main__":
    main()
