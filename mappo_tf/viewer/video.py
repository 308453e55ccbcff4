"""Writing pictures, one after the other, as a GIF or an MP4."""

import importlib.util
import io
from fractions import Fraction
from typing import Any

import numpy as np
from PIL import Image

from mappo_tf.core.errors import UserError

MAX_GIF_FRAMES = 400
"""A GIF is put together in memory. A longer one keeps every second frame, then every fourth, at the same speed."""
MAX_GIF_RATE = 50
"""Browsers slow a GIF down if its frames are any shorter."""


class GifWriter:
    """An animation that repeats."""

    def __init__(self, rate: float) -> None:
        """`rate` is in frames a second."""
        self._rate = rate
        self._stride = int(np.ceil(rate / MAX_GIF_RATE))
        self._count = 0
        self._images: list[Image.Image] = []

    def add(self, image: Image.Image) -> None:
        if self._count % self._stride == 0:
            self._images.append(image.quantize(method=Image.Quantize.FASTOCTREE))
        if len(self._images) > MAX_GIF_FRAMES:
            self._images = self._images[::2]
            self._stride *= 2
        self._count += 1
        self._last = image

    def finish(self) -> bytes:
        """The GIF's bytes. It always ends on the last picture, whichever others were left out."""
        first, *rest = self._images
        if (self._count - 1) % self._stride:
            rest.append(self._last)
        data = io.BytesIO()
        milliseconds = round(1000 * self._stride / self._rate, -1)
        first.save(data, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
        return data.getvalue()


class Mp4Writer:
    """H.264, in the pixel format that browsers and slides play. Each picture is compressed as it arrives."""

    def __init__(self, rate: float) -> None:
        import av

        self._data = io.BytesIO()
        self._container = av.open(self._data, "w", format="mp4")
        self._stream = self._container.add_stream("libx264", rate=Fraction(rate).limit_denominator(1000))
        self._stream.pix_fmt = "yuv420p"
        self._is_empty = True

    def add(self, image: Image.Image) -> None:
        import av

        if self._is_empty:  # this format has only even sizes, and the encoder scales each picture to the stream's
            self._stream.width, self._stream.height = (side + side % 2 for side in image.size)
            self._is_empty = False
        self._container.mux(self._stream.encode(av.VideoFrame.from_image(image)))

    def finish(self) -> bytes:
        self._container.mux(self._stream.encode())
        self._container.close()
        return self._data.getvalue()


WRITERS: dict[str, type[GifWriter | Mp4Writer]] = {".gif": GifWriter, ".mp4": Mp4Writer}


def check_mp4_package() -> None:
    if importlib.util.find_spec("av") is None:
        raise UserError(
            "An .mp4 needs PyAV, which is not installed. In a clone, run pip install -e '.[video]', or record a .gif."
        )


def as_image(rendered: Any) -> Image.Image:
    """Convert the result of `render`: grey, RGB or RGBA, as bytes or from 0 to 1. Of a list, take the last picture."""
    if isinstance(rendered, list | tuple) and rendered and np.ndim(rendered[-1]) >= 2:
        rendered = rendered[-1]
    if isinstance(rendered, Image.Image):
        return rendered.convert("RGB")
    pixels = np.asarray(rendered)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    has_picture_shape = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    if not (has_picture_shape and pixels.size and pixels.dtype.kind in "biuf"):
        found = f"an array of shape {pixels.shape}" if pixels.ndim else f"a {type(rendered).__name__}"
        raise UserError(
            f"The environment's render() gave {'nothing' if rendered is None else found}, and a video needs a picture "
            "of [height, width, 3]. Have it return one, or set its mode for that with --env-args."
        )
    if pixels.dtype.kind in "bf" and pixels.max() <= 1:
        pixels = np.rint(255.0 * pixels)
    return Image.fromarray(np.clip(pixels.astype(np.int32), 0, 255).astype(np.uint8)).convert("RGB")
