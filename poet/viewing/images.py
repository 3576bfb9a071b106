"""Write each pair's genome file and pictures, and a contact sheet, for use in other documents."""

from pathlib import Path

from poet.outputs.files import check_output_path, save_image, save_svg, write_genome
from poet.state.world import Pair, World
from poet.viewing.pictures import draw_contact_sheet, draw_tile

_CONTACT_SHEET = "contact-sheet.png"


def _get_path(output_directory: Path, pair: Pair, suffix: str) -> Path:
    return output_directory / f"pair-{pair.id:04d}{suffix}"


def check_image_paths(world: World, output_directory: Path) -> None:
    """Raise a `UserError` if `write_images` could not write one of its files."""
    can_render = world.config.genome.get_domain().get_renderer(world.config.genome) is not None
    for pair in world.pairs.values():
        for suffix in (".yaml", ".png", ".svg") if can_render else (".yaml",):
            check_output_path(_get_path(output_directory, pair, suffix), "genome")
    if can_render and world.pairs:
        check_output_path(output_directory / _CONTACT_SHEET, "contact sheet")


def write_images(world: World, output_directory: Path) -> None:
    tiles = []
    for pair in world.pairs.values():
        write_genome(pair.genome, _get_path(output_directory, pair, ".yaml"))
        if renderer := pair.genome.get_domain().get_renderer(pair.genome):
            picture = renderer.draw_picture(pair.genome, 0)
            save_image(picture, _get_path(output_directory, pair, ".png"), "genome", compress_level=3)
            save_svg(renderer.draw_svg(pair.genome, 0), _get_path(output_directory, pair, ".svg"), "genome")
            caption = f"{pair.id}: {pair.genome.describe()}{', solved' * (pair.solved is not None)}"
            tiles.append(draw_tile(caption, picture))
    if tiles:
        save_image(draw_contact_sheet(tiles), output_directory / _CONTACT_SHEET, "contact sheet")
