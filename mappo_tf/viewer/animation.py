"""A recording as an animated GIF or a video."""

import functools
import io
import math

from PIL import Image, ImageColor, ImageDraw, ImageFont

from mappo_tf.envs.battle.records import LOOPS_PER_SECOND
from mappo_tf.viewer.recording import COLOURS, LOOPS_PER_FRAME, Frame, Recording
from mappo_tf.viewer.video import MAX_GIF_FRAMES, Mp4Writer

CELL = 20
"""The side of one cell of the map, in pixels of the finished image."""
OVERSAMPLING = 2
CAPTION = 1.2
"""The height of the caption, in cells."""
MIN_WIDTH = 22
"""The least width in cells, which leaves room for the caption."""
SPEED = 1.4
"""The game's "faster" setting, at which people play it."""
END_SECONDS = 2
"""How long the last frame stays."""

_SCALE = CELL * OVERSAMPLING


def to_gif(recording: Recording) -> bytes:
    stride = math.ceil(len(recording.frames) / MAX_GIF_FRAMES)
    frames = [*recording.frames[:-1:stride], recording.frames[-1]]
    painter = Painter(recording)
    palette = _palette()
    images = [painter.paint(frame).quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
    milliseconds = round(1000 * _frame_seconds(recording), -1)
    data = io.BytesIO()
    durations = [milliseconds] * (len(images) - 1) + [1000 * END_SECONDS]
    images[0].save(data, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)
    return data.getvalue()


def to_mp4(recording: Recording) -> bytes:
    rate = 1 / _frame_seconds(recording)
    painter = Painter(recording)
    video = Mp4Writer(rate)
    for frame in [*recording.frames, *[recording.frames[-1]] * round(END_SECONDS * rate)]:
        video.add(painter.paint(frame))
    return video.finish()


def _frame_seconds(recording: Recording) -> float:
    """How long each frame is shown. A long simulated battle has been thinned out, and so plays faster."""
    return (LOOPS_PER_FRAME / LOOPS_PER_SECOND if recording.simulated else recording.frames[1].seconds) / SPEED


class Painter:
    """Draws the frames of one recording as images."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        columns, rows = len(recording.terrain[0]), len(recording.terrain)
        self._margin = max(MIN_WIDTH - columns, 0) / 2
        size = max(columns, MIN_WIDTH) * _SCALE, round((rows + CAPTION) * _SCALE)
        self._background = Image.new("RGB", size, COLOURS["#"])
        draw = ImageDraw.Draw(self._background)
        for row, cells in enumerate(recording.terrain):
            for column, cell in enumerate(cells):
                x, y = self._at(recording.west + column, recording.north - row)
                draw.rectangle((x, y, x + _SCALE, y + _SCALE), COLOURS[cell])

    def paint(self, frame: Frame) -> Image.Image:
        recording = self._recording
        image = self._background.copy()
        draw = ImageDraw.Draw(image, "RGBA")
        for colour, x0, y0, x1, y1, strong in frame.lines:
            fill = _rgba(colour, 255 if strong else 80)
            draw.line((self._at(x0, y0), self._at(x1, y1)), fill, round(_SCALE * (0.1 if strong else 0.05)))
        for i, x, y, _, _ in frame.units:
            unit = recording.units[i]
            fill = _rgba(unit.side, 150 if unit.aloft else 255)
            draw.circle(self._at(x, y), unit.radius * _SCALE, fill, COLOURS["#"], OVERSAMPLING)
            draw.text(self._at(x, y), unit.label, COLOURS["#"], _font(min(unit.radius * 1.3, 0.8)), anchor="mm")
        for i, x, y, health, shield in frame.units:
            unit = recording.units[i]
            self._bar(draw, x, y + unit.radius + 0.12, unit.radius, health / unit.max_health, "health")
            if unit.max_shield:
                self._bar(draw, x, y + unit.radius + 0.27, unit.radius, shield / unit.max_shield, "shield")
        for colour, x, y, radius in frame.circles:
            draw.circle(self._at(x, y), radius * _SCALE, _rgba(colour, 255 if radius < 1 else 80))

        self._caption(draw, frame)
        return image.reduce(OVERSAMPLING)

    def _caption(self, draw: ImageDraw.ImageDraw, frame: Frame) -> None:
        recording = self._recording
        title = recording.title[:24]
        if recording.simulated:
            title += " (simulated)"
        status = f"{frame.seconds:.1f} s"
        if frame is recording.frames[-1]:
            status = f"{recording.outcome}  {status}"
        middle = CAPTION * _SCALE / 2 + 4
        inset = _SCALE / 2
        draw.text((inset, middle), title, COLOURS["text"], _font(0.65), anchor="lm")
        draw.text((self._background.width - inset, middle), status, COLOURS["text"], _font(0.65), anchor="rm")

    def _bar(self, draw: ImageDraw.ImageDraw, x: float, y: float, half: float, share: float, colour: str) -> None:
        left, top = self._at(x - half, y)
        for width, fill in ((1.0, "#"), (share, colour)):
            if width > 0:
                draw.rectangle((left, top, left + 2 * half * width * _SCALE, top + 0.1 * _SCALE), COLOURS[fill])

    def _at(self, x: float, y: float) -> tuple[float, float]:
        """The pixel of a point on the map."""
        return (x - self._recording.west + self._margin) * _SCALE, (self._recording.north - y + CAPTION) * _SCALE


@functools.cache
def _font(cells: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(cells * _SCALE)


def _rgba(colour: str, alpha: int) -> tuple[int, ...]:
    return (*ImageColor.getrgb(COLOURS[colour]), alpha)


def _blend(colour: str, ground: str, share: float) -> tuple[int, ...]:
    """The RGB that lies `share` of the way from one of the `COLOURS` to another."""
    start, end = ImageColor.getrgb(COLOURS[colour]), ImageColor.getrgb(COLOURS[ground])
    return tuple(round(a + (b - a) * share) for a, b in zip(start, end, strict=True))


def _palette() -> Image.Image:
    """One palette for all frames, so that only what moves is stored: each colour, fading into each ground."""
    colours = [
        _blend(colour, ground, share) for colour in COLOURS for ground in "#.^" for share in (0, 0.2, 0.41, 0.69, 0.85)
    ]
    palette = Image.new("P", (1, 1))
    palette.putpalette([channel for colour in dict.fromkeys(colours) for channel in colour])
    return palette
