"""Train a team. Flags beat the --config file, which beats the map's preset, which beats the [defaults] below."""

import contextlib
import shlex
import shutil
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mappo_tf.command import Parser, run_command
from mappo_tf.config.flags import add_flags
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.runs.config_files import load_config


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _train(argv))


def _train(argv: Sequence[str] | None) -> int:
    parser = Parser("train", __doc__, "[--map MAP] [--SETTING VALUE ...]")
    parser.add_argument("--config", metavar="FILE", help="A YAML file of settings, under the flags' names.")
    parser.add_argument("--resume", metavar="RUN", help="Carry on with a run; --steps is then the new total.")
    add_flags(parser, Config)
    settings = parser.parse(argv)
    file, resume = settings.pop("config"), settings.pop("resume")
    if resume is not None and Path(settings.get("out", resume)).resolve() != Path(resume).resolve():
        raise UserError("A resumed run stays in its folder. Leave out --out, or copy the folder and resume the copy.")

    from mappo_tf.runtime.trainer import Trainer  # after parsing, so that --help answers at once

    trainer = Trainer(load_config(file, **settings)) if resume is None else Trainer.resume(resume, file, **settings)
    with _stopping_on_signals(trainer.stop) as signals:
        summary = trainer.run()

    python, run = shlex.quote(_python()), shlex.quote(str(trainer.folder))
    done = f"{summary['env_steps']:,} steps and {summary['episodes']:,} episodes in {summary['seconds']:,.0f} s"
    if summary["finished"]:
        print(f"\nFinished {done}.")
    else:
        print(f"\nStopped and saved after {done}.\n  Continue:     {python} -m mappo_tf.train --resume {run}")
    print(f"  TensorBoard:  {python} -m tensorboard.main --logdir {run}")
    print(f"  Evaluate:     {python} -m mappo_tf.evaluate {run}")
    return 0 if summary["finished"] else 128 + next(iter(signals), signal.SIGINT)


@contextlib.contextmanager
def _stopping_on_signals(stop: Callable[[], None]) -> Iterator[list[int]]:
    """Ctrl-C or SIGTERM asks for an orderly stop, and a second one insists. Yields the signals received."""
    received: list[int] = []

    def handle(number: int, frame: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)
        stop()

    previous = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _python() -> str:
    """How to call this interpreter from here, also if its virtual environment is not activated."""
    executable, found = Path(sys.executable), shutil.which("python")
    if found and Path(found).parent == executable.parent:
        return "python"
    return str(executable.relative_to(Path.cwd()) if executable.parent.parent.parent == Path.cwd() else executable)


if __name__ == "__main__":
    sys.exit(main())
