"""The recipes that ship with the package: a commented YAML file each, whose first line says what it is."""

from pathlib import Path

from environments.core.errors import UserError, format_suggestion

DEFAULT_PRESET = "poet"


def get_preset_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"), key=lambda path: path.stem)}


def presets(name: str | None = None) -> dict[str, str] | str:
    """Each preset's one-line description, or the text of one."""
    texts = {stem: path.read_text(encoding="utf-8") for stem, path in get_preset_files().items()}
    if name is None:
        return {stem: text.splitlines()[0].lstrip("# ") for stem, text in texts.items()}
    if name.lower() not in texts:
        raise UserError(f"There is no preset '{name}'. {format_suggestion(name.lower(), texts)}")
    return texts[name.lower()]
