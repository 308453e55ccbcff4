"""Check that a refactoring changes nothing: train every algorithm for a few updates, and compare all that is stored.

Record once with --record, before the change. The digests hold on one machine only, so they are not committed.
"""

import argparse
import csv
import dataclasses
import hashlib
import json
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from mappo_tf import Trainer, load_config
from mappo_tf.runs.folder import RunFolder

COMMON: dict[str, Any] = {
    "envs": 4,
    "rollout": 16,
    "threads": 1,
    "network.width": 16,
    "eval.episodes": 2,
    "eval.interval": 0,
}
PPO = {"ppo.epochs": 2, "ppo.minibatches": 2, "ppo.chunk_length": 4}
REPLAY = {"replay.capacity": 600, "replay.batch": 3, "replay.warmup": 2, "replay.updates_per_episode": 0.5}
PG = {"pg.episodes": 2}
SPREAD = {"env": "mpe2.simple_spread_v4:parallel_env", "env_args": {"continuous_actions": True}}
TWO_POLICIES = {"env": "mpe2.simple_speaker_listener_v4:parallel_env"}
TURNS = {"env": "hanabi", "map": "Very-Small", "network.cell": "gru", "inputs.previous_action": True}
ADVICE = {"env": "gold-miner", "advice.start": 1, **REPLAY}

CASES: dict[str, dict[str, Any]] = {
    "mappo": PPO,
    "mappo units": {"map": "MMM", "inputs.previous_action": True, **PPO},
    "mappo paper": {"preset": "paper", "inputs.frames": 2, **PPO},
    "mappo g2anet": {"comm": "g2anet", "policies": "agent", **PPO},
    "mappo continuous": {**SPREAD, **PPO},
    "mappo turns": {**TURNS, **PPO},
    "ippo commnet": {"algo": "ippo", "map": "2s3z", "comm": "commnet", **PPO},
    "iql": {"algo": "iql", **TWO_POLICIES, **REPLAY},
    "vdn turns": {"algo": "vdn", **TURNS, **REPLAY},
    "qmix": {"algo": "qmix", "td.target_interval": 2, **REPLAY},
    "qmix action input": {"algo": "qmix", "q.action_input": True, **TWO_POLICIES, **REPLAY},
    "cw-qmix": {"algo": "cw-qmix", **REPLAY},
    "ow-qmix": {"algo": "ow-qmix", **TWO_POLICIES, **REPLAY},
    "maddpg": {"algo": "maddpg", **TWO_POLICIES, **REPLAY},
    "matd3": {"algo": "matd3", **SPREAD, **REPLAY},
    "masac": {"algo": "masac", **REPLAY},
    "masac continuous": {"algo": "masac", **SPREAD, **REPLAY},
    "masac turns": {"algo": "masac", **TURNS, **REPLAY},
    "coma": {"algo": "coma", **PG},
    "central-v g2anet": {"algo": "central-v", "comm": "g2anet", **TWO_POLICIES, **PG},
    "reinforce": {"algo": "reinforce", **PG},
    "adhoctd": {"algo": "adhoctd", **ADVICE},
    "cons": {"algo": "cons", **ADVICE},
}


def digests(settings: dict[str, Any], run: Path) -> dict[str, str]:
    config = load_config(**(COMMON | settings), out=run)
    summary = Trainer(dataclasses.replace(config, steps=320, episodes=None)).run(quiet=True)
    assert summary["updates"] >= 3
    state = RunFolder.existing(run).read("last").checkpoint
    contents = {name: x.tobytes() for name, x in state.items() if isinstance(x, np.ndarray)}
    for table in ("train.csv", "eval.csv"):
        with (run / table).open() as file:
            contents[table] = repr([row | {"seconds": ""} for row in csv.DictReader(file)]).encode()
    return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.same_weights", description=__doc__)
    parser.add_argument("file", type=Path, help="The recorded digests.")
    parser.add_argument("words", nargs="*", help="Only the cases whose names contain one of these.")
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    recorded = {} if arguments.record else json.loads(arguments.file.read_text())
    failed = False
    for case, settings in CASES.items():
        if arguments.words and not any(word in case for word in arguments.words):
            continue
        with tempfile.TemporaryDirectory() as folder:
            found = digests(settings, Path(folder, "run"))
        expected = recorded.setdefault(case, found) if arguments.record else recorded[case]
        different = sorted(name for name in found | expected if found.get(name) != expected.get(name))
        print(f"{case:20}{f'{len(different)} differ: {different[:4]}' if different else 'same'}", flush=True)
        failed |= bool(different)
    if arguments.record:
        arguments.file.write_text(json.dumps(recorded))
    sys.exit(failed)


if __name__ == "__main__":
    main()
