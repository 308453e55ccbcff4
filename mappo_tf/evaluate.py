"""Measure a trained team, or SMAC's scripted baseline, over greedy episodes."""

import contextlib
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tabulate import tabulate

from mappo_tf.command import Parser, run_command
from mappo_tf.config.flags import EnvFlags, add_flags
from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.core.schema import setting
from mappo_tf.envs.registry import SIMULATOR


@dataclass(frozen=True)
class Flags(EnvFlags):
    """The flags of `evaluate`. Those that are left out keep the run's own settings."""

    opponent: str | None = setting(
        None, "The simulator's enemy, as in training, or several with commas. Reports show these results."
    )
    checkpoint: str = setting("last", "last, best, or the step of a checkpoint.")
    episodes: int | None = setting(None, "How many to play; by default as many as in the run's evaluations.", least=1)
    seed: int = setting(0, "Whatever its value, these episodes are none that training saw.", least=0)
    record: str | None = setting(None, "Save an episode as .mp4 or .gif, a battle as .html, or the game's .SC2Replay.")
    record_episodes: int = setting(1, "How many episodes to record.", least=1)
    record_losses: bool = setting(False, "Record only episodes that were not won.")
    envs: int | None = setting(None, "The most environments that play side by side.", least=1)
    device: str = setting("auto", "Where the networks run: cpu, gpu, gpu:1 and so on. auto takes a GPU if one works.")
    threads: int | None = setting(None, "Cores to use; by default all that are available.", least=1, most=1024)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _evaluate(argv))


def _evaluate(argv: Sequence[str] | None) -> int:
    parser = Parser("evaluate", __doc__, "RUN [flags]\n       %(prog)s --heuristic --map MAP [flags]")
    parser.add_argument("run", nargs="?", metavar="RUN", help="The run's folder, or pretrained:general.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    parser.add_argument("--per-episode", action="store_true", help="Add each episode's length and each agent's return.")
    parser.add_argument("--heuristic", action="store_true", help="Play SMAC's scripted baseline instead of a policy.")
    parser.add_argument("--heuristic-rest", action="store_true", help="The same, keeping to the action mask.")
    parser.add_trust_flag()
    add_flags(parser, Flags)
    given = parser.parse(argv)
    run = given.pop("run")
    as_json = given.pop("json")
    per_episode = given.pop("per_episode")
    trust = given.pop("trust")
    is_restricted = given.pop("heuristic_rest")
    is_heuristic = given.pop("heuristic") or is_restricted
    settings = schema.check(Flags, given)
    if run is None and not (is_heuristic and "map" in settings):
        raise UserError("Give either a run's folder, or --heuristic with a --map. See mappo-tf evaluate --help.")
    for name in ("checkpoint", "device"):
        if is_heuristic and name in given:
            raise UserError(f"The heuristic has no network, so --{name} does not apply. Leave it out.")
    checkpoint = settings.pop("checkpoint", Flags.checkpoint)
    record_file = settings.pop("record", None)
    record_count = settings.pop("record_episodes", Flags.record_episodes)
    record_losses = settings.pop("record_losses", Flags.record_losses)
    if record_file is None and given.keys() & {"record_episodes", "record_losses"}:
        raise UserError("--record-episodes and --record-losses choose what --record saves. Add --record FILE.")
    settings["eval"] = {name: settings.pop(name) for name in ("episodes", "envs") if name in settings}

    from mappo_tf.inference.contest import Contest  # after parsing, so that --help answers at once
    from mappo_tf.reports.fidelity import map_caution
    from mappo_tf.runtime.footprint import explaining_lack_of_memory
    from mappo_tf.viewer.files import RecordRequest

    record = None if record_file is None else RecordRequest(record_file, record_count, record_losses)

    # What an environment prints must not mix with the result.
    with contextlib.redirect_stdout(sys.stderr), explaining_lack_of_memory(lambda: "Lower --envs"):
        if is_heuristic:
            contest = Contest.of_heuristic(run, "restricted" if is_restricted else "plain", settings, trust)
        else:
            contest = Contest.of_run(run, checkpoint, settings, trust)
        result = contest.play(record, per_episode)
    print(json.dumps(result) if as_json else _table(result))
    for config in contest.matches[0].configs:
        if caution := map_caution(config.env, config.map):
            print(caution, file=sys.stderr)
    return 0


def _table(result: dict[str, Any]) -> str:
    lines = []
    if "per_episode" in result:
        lines += [_episode_table(result["per_episode"], has_wins="win_rate" in result), ""]
    if "maps" in result:
        lines += [_table_of_each("map", result["maps"]), ""]
    if "opponents" in result:
        lines += [_table_of_each("opponent", result["opponents"]), ""]
    for name, value in result.items():
        if name not in ("per_episode", "maps", "opponents"):
            lines.append(f"{name.replace('_', ' '):22} {_format(name, value)}")
    return "\n".join(lines)


def _table_of_each(heading: str, results: dict[str, dict[str, float]]) -> str:
    columns = ("win_rate", "return", "episode_length")
    rows = [[name, *(_format(column, result[column]) for column in columns)] for name, result in results.items()]
    headers = [heading, *(column.replace("_", " ") for column in columns)]
    return tabulate([headers, *rows], tablefmt="plain", colalign=["left", *["right"] * 3], disable_numparse=True)


def _episode_table(episodes: list[dict[str, float]], has_wins: bool) -> str:
    headers = {"episode": "episode", "episode_length": "length"}
    headers |= {name: name.removeprefix("return/") for name in episodes[0] if name.startswith("return")}
    if has_wins:
        headers["win_rate"] = "won"
    rows = [[f"{episode.get(name, 0):.6g}" for name in headers] for episode in episodes]
    return tabulate([list(headers.values()), *rows], tablefmt="plain", stralign="right", disable_numparse=True)


def _format(name: str, value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.1%}" if name.endswith("_rate") else f"{value:.2f}"
    if name == "env" and value == SIMULATOR.name:
        return f"{value} (the built-in simulator, not StarCraft II)"
    return str(value)


if __name__ == "__main__":
    sys.exit(main())
