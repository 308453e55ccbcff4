"""Starting a private Ray, or joining a cluster."""

import contextlib
import functools
import logging
import os
import signal
import site
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import ray
import ray._private.node
import ray._private.services

from mappo_tf.config.cluster import RayConfig, endpoint_of
from mappo_tf.core.errors import UserError

_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextlib.contextmanager
def connected(options: RayConfig, cpus: int, modules: Sequence[str] = (), gpus: bool = False) -> Iterator[None]:
    """A private Ray offers `cpus` and, with `gpus`, the machine's GPUs. A cluster is sent the user's `modules`.

    A caller's own connection is kept.
    """
    if ray.is_initialized():
        yield
        return
    with _keeping_sigterm():
        if options.address is None:
            with loopback_only(), _in_sessions_of_their_own():
                ray.init("local", num_cpus=cpus, num_gpus=None if gpus else 0, include_dashboard=False, **_QUIET)
        else:
            _join(options, modules)
    try:
        yield
    finally:
        ray.shutdown()


@contextlib.contextmanager
def loopback_only() -> Iterator[None]:
    """A Ray that is started within this listens on the loopback address alone, and contacts no other.

    Its API server is left out, since that asks the clouds' metadata services even with usage statistics off.
    """
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # it works on Linux too
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    with (
        mock.patch.dict(os.environ, variables),
        mock.patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(ray._private.node.Node, "start_api_server"),
    ):
        yield


def _in_sessions_of_their_own() -> contextlib.AbstractContextManager[Any]:
    """A terminal or a scheduler signals a whole process group, and Ray's processes must last until the run has saved.

    On Linux they still die with this process. Elsewhere Ray ends them through the group, so they stay in it.
    """
    start = functools.partial(ray._private.services.ConsolePopen, start_new_session=sys.platform == "linux")
    return mock.patch.object(ray._private.services, "ConsolePopen", start)


def _join(options: RayConfig, modules: Sequence[str]) -> None:
    try:
        found = options.address
        if found == "auto":
            found = ray._private.services.get_ray_address_from_environment(found, None)
        if endpoint := endpoint_of(found):
            _check_reachable(endpoint, options.place_timeout)
        paths = _own_code(modules)
        ray.init(options.address, runtime_env={"py_modules": paths} if paths else None, **_QUIET)
    except ray.exceptions.AuthenticationError:
        raise UserError(
            f"The Ray cluster at {options.address} and this machine do not have the same token. "
            "Run `ray get-auth-token` on its head, and save the result here as ~/.ray/auth_token, or in the variable "
            "RAY_AUTH_TOKEN. If the cluster was started with RAY_AUTH_MODE=disabled, set that here too."
        ) from None
    except (OSError, ValueError, ray.exceptions.RayError) as error:
        raise UserError(
            f"Cannot join a Ray cluster at {options.address}: {str(error).rstrip('.')}. "
            "Check ray.address against what `ray start --head` printed, or leave it out to start Ray here."
        ) from None


def _check_reachable(endpoint: tuple[str, int], seconds: float) -> None:
    """Ray itself would go on trying for minutes. Its gRPC server answers HTTP/2's greeting with a frame of settings."""
    with socket.create_connection(endpoint, seconds) as connection:
        if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
            connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
            if connection.recv(9)[3:4] != b"\x04":
                raise ConnectionError("what answers there is not Ray's head")


def _own_code(modules: Sequence[str]) -> list[str]:
    """The paths of those `modules` that are not installed, and of other modules imported from their folders."""
    locations = {name: path for name, module in list(sys.modules.items()) if (path := _location(name, module))}
    installed = {Path(folder).resolve() for folder in (*site.getsitepackages(), site.getusersitepackages())}
    top_levels = {name.partition(".")[0] for name in modules}
    own_folders = {locations[name].parent for name in top_levels if name in locations} - installed
    return sorted(str(path) for path in locations.values() if path.parent in own_folders)


def _location(name: str, module: Any) -> Path | None:
    """The file or the folder of a top-level module."""
    if "." in name or name in ("mappo_tf", "__main__", "__mp_main__") or not getattr(module, "__spec__", None):
        return None
    spec = module.__spec__
    folders = list(spec.submodule_search_locations or ())
    if folders:
        return Path(folders[0]).resolve()
    return Path(spec.origin).resolve() if spec.has_location and spec.origin else None


@contextlib.contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Restore our SIGTERM handler afterwards. Ray installs one that exits at once, without saving."""
    if threading.current_thread() is not threading.main_thread():  # no other thread can set a handler
        yield
        return
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
