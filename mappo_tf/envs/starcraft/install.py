"""Whether the game and its packages are there. pysc2's own errors come late, or do not say what to do.

Each check returns a few words on what it found, or raises a `UserError` with the remedy. None imports a package.
"""

import importlib.util
import os
import re
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from mappo_tf.core.errors import UserError
from mappo_tf.envs.starcraft.maps import map_file

SOURCES = {
    "smac": "git+https://github.com/oxwhirl/smac.git@d6aab33",
    "smacv2": "git+https://github.com/oxwhirl/smacv2.git@577ab5a",
}
MAP_ARCHIVES = {
    "smac": "https://github.com/oxwhirl/smac/releases/download/v0.1-beta1/SMAC_Maps.zip",
    "smacv2": "https://github.com/oxwhirl/smacv2/releases/download/maps/SMAC_Maps.zip",
}
GAME_ARCHIVE = "https://blzdistsc2-a.akamaihd.net/Linux/SC2.4.10.zip"

_PYSC2_NEEDS = {"s2clientprotocol": "pys2clientprotocol", "portpicker": "portpicker", "websocket": "websocket-client"}
"""The modules that pysc2 imports, and the distributions that provide them."""
_MAC = sys.platform == "darwin"


def game_folder() -> Path:
    """The folder in which pysc2 looks for the game."""
    if not _MAC:
        return Path(os.environ.get("SC2PATH", "~/StarCraftII")).expanduser()
    return Path(os.environ.get("SC2PATH") or _last_run_on_mac() or "/Applications/StarCraft II").expanduser()


def _last_run_on_mac() -> Path | None:
    """The game notes its program's path, `ROOT/Versions/BaseN/SC2.app/Contents/MacOS/SC2`, whenever it is played."""
    note = Path("~/Library/Application Support/Blizzard/StarCraft II/ExecuteInfo.txt").expanduser()
    text = note.read_text(encoding="utf-8", errors="replace") if note.is_file() else ""
    found = re.search(r"^\s*executable\s*=\s*([^=\n]+?)(/[^/=\n]*){6}$", text.replace("\\", "/"), re.MULTILINE)
    return Path(found[1]) if found else None


def check_game() -> str:
    root = game_folder()
    download = f"download {GAME_ARCHIVE} and unpack it with unzip -P iagreetotheeula, which accepts Blizzard's licence"
    if _MAC:
        download = "install it with Blizzard's Battle.net app, and play it once"
    if not (root / "Versions").is_dir():
        origin = "SC2PATH names" if "SC2PATH" in os.environ else "SC2PATH is not set, so it should be in"
        raise UserError(
            f"StarCraft II was not found: {origin} {root}, which has no Versions folder. Set SC2PATH to the game's "
            f"folder. To install it, {download}. Without the game, --env battle uses the built-in simulator."
        )
    if not root.is_absolute():
        raise UserError(f"SC2PATH must be a full path, or the game cannot find its data. Set it to {root.resolve()}.")
    builds = [path for path in (root / "Versions").iterdir() if re.fullmatch(r"Base\d+", path.name)]
    if not builds:
        raise UserError(f"{root / 'Versions'} holds no version of StarCraft II. To install one, {download}.")
    newest = max(builds, key=lambda path: int(path.name.removeprefix("Base")))
    binary = newest / ("SC2.app/Contents/MacOS/SC2" if _MAC else "SC2_x64")
    if not binary.is_file():
        raise UserError(f"The game's program, {binary}, is missing. To install it again, {download}.")
    if not os.access(binary, os.X_OK):
        raise UserError(f"The game's program may not be run. Allow it with: chmod +x '{binary}'")
    return str(binary)


def check_maps(package: str, names: Iterable[str]) -> str:
    folder = game_folder() / "Maps" / "SMAC_Maps"
    files = sorted({map_file(package, name) for name in names})
    missing = [file for file in files if not (folder / file).is_file()]
    if missing:
        which = missing[0] if len(missing) == 1 else f"{missing[0]} and {len(missing) - 1} more of the maps"
        raise UserError(f"{folder} lacks {which}. Download {MAP_ARCHIVES[package]} and put its .SC2Map files there.")
    return f"{len(files)} in {folder}"


def check_pysc2() -> str:
    missing = [package for module, package in _PYSC2_NEEDS.items() if not importlib.util.find_spec(module)]
    if missing:
        command = f"pip install {' '.join(missing)}"
        if not _version("pysc2"):
            command += " && pip install --no-deps pysc2==4.0.0"
        raise UserError(f"The game's Python packages are not installed. Run: {command}")
    if _version("s2clientprotocol"):
        raise UserError(
            "Blizzard's s2clientprotocol is installed, and does not work with the protobuf that TensorFlow needs. Run: "
            "pip uninstall -y s2clientprotocol && pip install --force-reinstall pys2clientprotocol"
        )
    if not importlib.util.find_spec("pysc2"):
        raise UserError("pysc2 is not installed. Run: pip install --no-deps pysc2==4.0.0")
    return f"pysc2 {_version('pysc2')}, protobuf {_version('protobuf')}"


def check_package(package: str) -> str:
    """Look for `smac` or `smacv2`. `--no-deps` matters: they ask for a protobuf that breaks TensorFlow."""
    install = f"pip install --no-deps {SOURCES[package]}"
    spec = importlib.util.find_spec(package)
    folders = [Path(folder) for folder in (spec.submodule_search_locations or ())] if spec else []
    if any((folder / "env" / "__init__.py").is_file() or (folder / "env.py").is_file() for folder in folders):
        return str(folders[0])
    if spec is None or spec.origin is None:  # a plain folder of that name, such as a clone, is not a package
        raise UserError(f"The package {package} is not installed. Run: {install}")
    raise UserError(
        f"The {package} at {spec.origin} is not StarCraft's: the one on PyPI is an unrelated AutoML tool. "
        f"Run: pip uninstall -y {package} && {install}"
    )


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
