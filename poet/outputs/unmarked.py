"""Recognise the outputs of POET 0.1, which carry no marker, by the content that it always wrote."""

import contextlib
import mmap
import re
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from poet.outputs.markers import OutputKind, is_marked_output

_SKY_RGB = 0xEE, 0xF3, 0xF6
_FRAME_SIZE, _COURSE_WIDTH, _PLOT_SIZE = (720, 304), 1860, (1650, 900)
_PAGE_START = (
    rb'\A<!doctype html>\s<html lang="en">\s<head>\s<meta charset="utf-8">\s<meta name="viewport"'
    rb".{0,300}<title>[^<]* \xc2\xb7 POET</title>"
)
_TEXT_PATTERNS = {
    ("replay", ".html"): _PAGE_START + rb".*new Player\(\)\.show\(data\);\s*</script>\s*</body>\s*</html>\Z",
    ("gallery", ".html"): _PAGE_START + rb'.*<script id="data" type="application/json">\{"status":',
    ("genome", ".svg"): rb'\A<svg xmlns="[^"]*" viewBox="0 0 (\d+) (\d+)">'
    rb'(<rect class="sky" |<image width="\1" height="\2" href="data:image/png;base64,[^"]*"/></svg>\Z)',
    ("comparison", ".svg"): rb'\A<\?xml .{0,300} width="792pt" height="432pt".*<!-- ANNECS -->',
}


def is_unmarked_output(path: Path, kind: OutputKind, suffix: str) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return _matches_unmarked_content(path, content, kind, suffix)


def _matches_unmarked_content(path: Path, content: mmap.mmap, kind: OutputKind, suffix: str) -> bool:
    if (kind, suffix) in _TEXT_PATTERNS:
        return bool(re.search(_TEXT_PATTERNS[kind, suffix], content, re.DOTALL))
    with contextlib.suppress(OSError, ValueError, StopIteration, zlib.error, Image.DecompressionBombError):
        match kind, suffix:
            case "comparison", ".pdf":
                return _is_comparison_pdf(content)
            case "replay", ".mp4":
                return _is_replay_video(path)
            case _, ".png" | ".gif" if kind != "agent":
                with Image.open(path) as image:
                    return _is_unmarked_image(image, path, kind)
    return False


def _is_comparison_pdf(content: mmap.mmap) -> bool:
    page = re.match(rb"%PDF.{0,1000}/MediaBox \[ 0 0 792 432 \].{0,300}?stream\n(.*?)endstream", content, re.DOTALL)
    return page is not None and b"ANNECS" in b"".join(re.findall(rb"\((\w+)\)", zlib.decompress(page[1])))


def _is_replay_video(path: Path) -> bool:
    import imageio_ffmpeg

    with contextlib.closing(imageio_ffmpeg.read_frames(str(path))) as frames:
        return tuple(next(frames)["size"]) == _FRAME_SIZE and _starts_with_sky(next(frames)[:3])


def _is_unmarked_image(image: Image.Image, path: Path, kind: OutputKind) -> bool:
    if kind == "comparison":
        return image.size == _PLOT_SIZE and "Matplotlib" in image.info.get("Software", "") and _has_six_axes(image)
    if kind == "replay":
        return image.size == _FRAME_SIZE and _starts_with_sky(image.convert("RGB").tobytes()[:3])
    if image.info:
        return False
    if kind == "contact sheet":
        return path.name == "contact-sheet.png" and _is_gallery_genome(path.with_name("pair-0000.yaml"))
    is_course = image.width == _COURSE_WIDTH and image.getpixel((0, 0)) == _SKY_RGB
    return kind == "genome" and (is_course or _is_gallery_genome(path.with_suffix(".yaml")))


def _is_gallery_genome(path: Path) -> bool:
    return bool(re.fullmatch(r"pair-\d{4,}", path.stem)) and is_marked_output(path, "genome", ".yaml")


def _starts_with_sky(pixel: bytes) -> bool:
    """Allow for palette quantisation and video compression."""
    return all(abs(actual - expected) <= 4 for actual, expected in zip(pixel, _SKY_RGB, strict=True))


def _has_six_axes(image: Image.Image) -> bool:
    """The plot has two rows of three axes, each with one vertical spine."""
    is_dark = np.asarray(image.convert("L")) < 120
    spine_masks = is_dark[150:350].all(axis=0), is_dark[550:750].all(axis=0)
    return all(np.count_nonzero(np.diff(mask)) == 6 for mask in spine_masks)  # Two edges for each spine.
