"""What `evaluate` is asked for: one team, on some maps, against some opponents."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from mappo_tf.config.loading import eval_configs
from mappo_tf.core.errors import UserError
from mappo_tf.envs.battle.vec_env import Heuristic
from mappo_tf.envs.opponents import DEFAULT, SELF
from mappo_tf.inference import assessment
from mappo_tf.inference.assessment import Match
from mappo_tf.runs.config_files import load_config
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.opponents import OpponentResult, as_opponent, save_result
from mappo_tf.runs.pretrained import is_pretrained
from mappo_tf.runs.trust import code_of, require_trust
from mappo_tf.viewer.files import RecordRequest

Result = dict[str, Any]


@dataclass(frozen=True)
class Contest:
    """A team, and a match against each of its opponents. All have been read and checked before any is played."""

    assess: Callable[..., Result]
    matches: list[Match]
    results_folder: Path | None = None
    """The run folder in which the results are saved for reports, if they are saved."""

    @classmethod
    def of_run(cls, run: str, checkpoint: str, settings: Mapping[str, Any], trust: bool) -> Self:
        """The team of `run`. `settings` are those that differ from the run's own."""
        folder = RunFolder.existing(run)
        trained = folder.read_config()
        asked = [eval_configs(trained, each) for each in _for_each_opponent(settings)]
        imported = ("algo", "env") if asked[0][0].env == trained.env.strip() else ("algo",)
        require_trust(run, code_of(trained, *imported), trust)
        saved = folder.read(checkpoint)

        own = None if "opponent" in settings else folder.path
        matches = [
            Match(each, as_opponent(saved, str(folder.path.absolute())))
            if each[0].opponent == SELF
            else Match.read(each, own, trust)
            for each in asked
        ]
        is_kept = "opponent" in settings and not settings.keys() & {"env", "map"} and not is_pretrained(run)

        def assess(*arguments: Any, **options: Any) -> Result:
            return {"checkpoint": checkpoint.strip().lower(), **assessment.of_run(saved, *arguments, **options)}

        return cls(assess, matches, folder.path if is_kept and trained.backend.reads("opponent") else None)

    @classmethod
    def of_heuristic(cls, run: str | None, heuristic: Heuristic, settings: Mapping[str, Any], trust: bool) -> Self:
        """SMAC's scripted baseline, with the settings of `run` if one is given."""
        own = None
        if run is None:
            configs = [load_config(preset="default", trust=trust, **each) for each in _for_each_opponent(settings)]
            asked = [[config.for_map(name) for name in config.maps] for config in configs]
        else:
            folder = RunFolder.existing(run)
            trained = folder.read_config()
            asked = [eval_configs(trained, each) for each in _for_each_opponent(settings)]
            own = None if "opponent" in settings else folder.path
        if any(each[0].opponent == SELF for each in asked):
            raise UserError(
                "The heuristic has no network to play itself. Use --opponent persistent, which plays alike."
            )
        matches = [Match.read(each, own, trust) for each in asked]
        return cls(partial(assessment.of_heuristic, heuristic=heuristic), matches)

    def play(self, record: RecordRequest | None, per_episode: bool) -> Result:
        if (record or per_episode) and len(self.matches) * len(self.matches[0].configs) > 1:
            flag = "--record" if record else "--per-episode"
            raise UserError(f"{flag} is for one map and one opponent. Choose them with --map and --opponent.")
        results = [self._play(match, record, per_episode) for match in self.matches]
        return results[0] if len(results) == 1 else assessment.over_opponents(results)

    def _play(self, match: Match, record: RecordRequest | None, per_episode: bool) -> Result:
        configs, opponent = match
        results = []
        for config in configs:
            result = self.assess(config, record=record, per_episode=per_episode, opponent=opponent)
            results.append(result)
            if self.results_folder:
                figures = {key: result[key] for key in ("map", "step", "rules_version", "win_rate", "episodes")}
                label = result.get("opponent", DEFAULT)
                save_result(self.results_folder, OpponentResult(opponent=label, is_trained=bool(opponent), **figures))
        return results[0] if len(results) == 1 else assessment.over_maps(results)


def _for_each_opponent(settings: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The settings once for each opponent in a list with commas. The path of an existing folder is never split."""
    listed = settings.get("opponent")
    if listed is None or "," not in listed or os.path.isdir(listed):  # noqa: PTH112  (Path.is_dir can raise)
        return [settings]
    return [{**settings, "opponent": name} for name in dict.fromkeys(map(str.strip, listed.split(",")))]
