"""The values of the setting `device`: auto, cpu, gpu, or GPUs by number, as in gpu:1 and gpu:0,2."""

import re

from mappo_tf.core.errors import UserError

_NAME = re.compile(r"auto|cpu|gpu(:\d{1,3}(,\d{1,3})*)?", re.ASCII)


def proper_device(written: str) -> str:
    """The device's name in lower case and without spaces. An invalid name is refused."""
    name = "".join(str(written).lower().split())
    if not _NAME.fullmatch(name):
        meant = f"gpu:{name}" if name.isdigit() else name.lstrip("/").replace("cuda", "gpu")
        hint = f" Did you mean {meant}?" if _NAME.fullmatch(meant) else ""
        raise UserError(
            f"device must be auto, cpu, gpu, or a GPU's number as in gpu:1, not {written!r}.{hint}", setting="device"
        )
    numbers = gpu_numbers(name)
    if len(set(numbers)) < len(numbers):
        raise UserError(f"device is {name}, which names a GPU twice. Name each once.", setting="device")
    return name


def names_gpu(device: str) -> bool:
    """Whether the setting asks for a GPU explicitly, which `auto` does not."""
    return device.startswith("gpu")


def gpu_numbers(device: str) -> list[int]:
    """The numbers of the GPUs that the setting names, if any."""
    return [int(number) for number in re.findall(r"\d+", device)]
