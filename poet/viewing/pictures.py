"""A still picture of any genome, and contact sheets of them."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from environments.core.errors import UserError
from environments.genome import Genome
from environments.renderer import Renderer

_CAPTION_HEIGHT, _GUTTER, _TILE_WIDTH = 22, 12, 900
_CAPTION_COLOUR = "#26303a"


def require_renderer(genome: Genome) -> Renderer:
    if renderer := genome.get_domain().get_renderer(genome):
        return renderer
    raise UserError(
        f"This environment cannot be drawn: the domain '{genome.domain_name}' has no renderer for it, and it has no "
        "make_env with 'rgb_array' among its metadata's render_modes."
    )


def draw_picture(genome: Genome, seed: int = 0) -> Image.Image:
    return require_renderer(genome).draw_picture(genome, seed)


def draw_svg(genome: Genome, seed: int = 0) -> str:
    return require_renderer(genome).draw_svg(genome, seed)


def draw_tile(caption: str, picture: Image.Image) -> Image.Image:
    """Return `picture` with a caption, at a size for a contact sheet."""
    width = min(picture.width, _TILE_WIDTH)
    picture = picture.resize((width, max(round(picture.height * width / picture.width), 1)), Image.Resampling.LANCZOS)
    result = Image.new("RGB", (width, picture.height + _CAPTION_HEIGHT), "white")
    ImageDraw.Draw(result).text((0, 3), caption, _CAPTION_COLOUR, ImageFont.load_default(14))
    result.paste(picture, (0, _CAPTION_HEIGHT))
    return result


def draw_contact_sheet(tiles: Sequence[Image.Image]) -> Image.Image:
    """Arrange `tiles` in rows, with as many columns as keep the sheet nearly square."""
    width = max(picture.width for picture in tiles) + _GUTTER
    columns = max(round((sum(picture.height + _GUTTER for picture in tiles) / width) ** 0.5), 1)
    rows = [tiles[first : first + columns] for first in range(0, len(tiles), columns)]
    heights = [max(picture.height for picture in row) + _GUTTER for row in rows]
    sheet, top = Image.new("RGB", (columns * width + _GUTTER, sum(heights) + _GUTTER), "white"), _GUTTER
    for row, height in zip(rows, heights, strict=True):
        for column, picture in enumerate(row):
            sheet.paste(picture, (_GUTTER + column * width, top))
        top += height
    return sheet
