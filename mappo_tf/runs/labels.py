"""What reports call a run's method. It is kept apart from the settings, since it may change at any time."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from mappo_tf.core import schema
from mappo_tf.core.yaml_files import read_yaml, to_yaml
from mappo_tf.runs.files import write_atomically

LABEL = "label.yaml"


@dataclass(frozen=True)
class Label:
    """A sweep leaves one in each of its runs. Whatever is None is for the report to choose."""

    name: str | None = None
    """Runs with one name are one method on all maps, whatever their presets."""
    colour: str | None = None
    position: int | None = None
    """The method's place among those of its sweep, from 0."""


def read_label(run: Path) -> Label:
    """The run's label, or an empty one if it has none."""
    path = run / LABEL
    return schema.build(Label, read_yaml(path)) if path.exists() else Label()


def write_label(run: Path, label: Label) -> None:
    write_atomically(run / LABEL, to_yaml(dataclasses.asdict(label)).encode())
