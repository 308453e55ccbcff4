"""Train a team. Flags beat the --config file, which beats the map's preset, which beats the [defaults] below."""

import contextlib
import dataclasses
import shlex
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mappo_tf.algorithms.registry import ALGORITHMS
from mappo_tf.command import Parser, run_command
from mappo_tf.config.flags import add_flags
from mappo_tf.config.reference import sections, to_markdown
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import RunError, UserError
from mappo_tf.core.output import forgiving_output
from mappo_tf.core.yaml_files import to_yaml
from mappo_tf.runs.config_files import load_config, load_resumed
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.opponents import read_opponent
from mappo_tf.runtime.signals import stopping_on_signals

COMMON_FLAGS = (
    *("help", "config", "resume", "print_config", "map", "env", "opponent", "algo", "preset"),
    *("steps", "seed", "envs", "out", "init_from", "device", "threads", "workers", "wandb"),
)
"""The flags that `--help` shows without a topic."""


def main(argv: Sequence[str] | None = None) -> int:
    with forgiving_output():
        return run_command(lambda: _train(argv))


def _train(argv: Sequence[str] | None) -> int:
    parser = Parser("train", __doc__, "[--map MAP] [--SETTING VALUE ...]", add_help=False)
    parser.add_argument(
        "-h", "--help", nargs="?", const="", metavar="TOPIC", help="Show this, or the flags of a topic."
    )
    parser.add_argument("--config", metavar="FILE", help="A YAML file of settings, under the flags' names.")
    parser.add_argument("--resume", metavar="RUN", help="Carry on with a run; --steps is then the new total.")
    parser.add_argument("--print-config", action="store_true", help="Print the resolved settings, and start nothing.")
    parser.add_trust_flag()
    add_flags(parser, Config)
    settings = parser.parse(argv)
    if (topic := settings.pop("help")) is not None:
        _print_help(parser, topic.strip().lower().replace("-", "_"))
        return 0
    file = settings.pop("config")
    resume = settings.pop("resume")
    trust = settings.pop("trust")
    only_print = settings.pop("print_config")
    if file in ALGORITHMS and not Path(file).exists():  # PyMARL's --config names an algorithm
        raise UserError(f"--config takes a file, and there is none called {file}. Did you mean --algo {file}?")
    if resume is not None and Path(settings.get("out", resume)).resolve() != Path(resume).resolve():
        raise UserError("A resumed run stays in its folder. Leave out --out, or copy the folder and resume the copy.")
    if only_print:
        with contextlib.redirect_stdout(sys.stderr):  # what a user's module prints must not mix with the result
            config = _config_to_print(file, resume, settings, trust)
        print(to_yaml(dataclasses.asdict(config)), end="")
        return 0

    from mappo_tf.runtime.trainer import Trainer  # after parsing, so that --help answers at once

    if resume is None:
        trainer = Trainer(load_config(file, trust=trust, **settings))
    else:
        trainer = Trainer.resume(resume, file, trust=trust, **settings)
    # A shell has its background jobs ignore SIGINT, and `kill -INT` should still stop one.
    with stopping_on_signals(trainer.stop, always=(signal.SIGINT, signal.SIGTERM)) as signals:
        try:
            summary = trainer.run()
        except SystemExit as error:
            notes = getattr(error, "__notes__", ())
            if not notes:  # training had not begun
                raise
            raise RunError(" ".join([f"Your own code called sys.exit({error.code!r}).", *notes])) from error
    _print_ending(summary, trainer.folder)
    if summary["finished"]:
        return 0
    return 128 + (signals[0] if signals else signal.SIGINT)


def _config_to_print(file: str | None, resume: str | None, settings: dict[str, Any], trust: bool) -> Config:
    """Resolve the settings. As in training, an `opponent` or an `init_from` that names no run is refused."""
    if resume is None:
        folder = None
        config = load_config(file, trust=trust, **settings)
        if config.init_from is not None:
            RunFolder.existing(config.init_from)
    else:
        folder = RunFolder.resumable(resume).path
        config = load_resumed(folder, file, settings, trust)
    read_opponent(config.opponent, config.parts, folder)
    return config


def _print_help(parser: Parser, topic: str) -> None:
    topics = ["run", *sections(Config), "all"]
    if not topic:
        more = f"For the other flags, add a topic, as in --help ppo: {', '.join(topics)}."
        parser.print_help_on(lambda name: name in COMMON_FLAGS, more)
    elif topic == "markdown":
        print(to_markdown(Config), end="")
    elif topic in topics:
        parser.print_help_on(lambda name: topic in ("all", name.rpartition(".")[0] or "run"))
    else:
        raise UserError(f"There is no topic called {topic!r}. Choose from: {', '.join(topics)}.")


def _print_ending(summary: dict[str, Any], folder: Path) -> None:
    """Print how far the run got, and the commands that the user may want next."""
    python = shlex.quote(_python())
    run = shlex.quote(str(folder))
    done = f"{summary['env_steps']:,} steps and {summary['episodes']:,} episodes in {summary['seconds']:,.0f} s"
    if summary["finished"]:
        print(f"\nFinished {done}.")
    else:
        print(f"\nStopped and saved after {done}.\n  Continue:     {python} -m mappo_tf.train --resume {run}")
    print(f"  TensorBoard:  {python} -m tensorboard.main --logdir {run}")
    print(f"  Evaluate:     {python} -m mappo_tf.evaluate {run}")


def _python() -> str:
    """How to call this interpreter from here, also if its virtual environment is not activated."""
    executable = Path(sys.executable)
    found = shutil.which("python")
    if found and Path(found).parent == executable.parent:
        return "python"
    if executable.parent.parent.parent == Path.cwd():  # such as .venv/bin/python
        return str(executable.relative_to(Path.cwd()))
    return str(executable)


if __name__ == "__main__":
    sys.exit(main())
