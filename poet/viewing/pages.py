"""Fill in an HTML template. Scripts, styles and data are inlined, so that a page is one file that works offline."""

from collections.abc import Mapping
from pathlib import Path

import jinja2
import numpy as np
from pydantic_core import to_json

from poet.outputs.files import save_text
from poet.outputs.markers import OutputKind, format_marker


def encode_json(value: object) -> str:
    """Return strict JSON, in which a number that is not finite is null."""

    def convert_unknown(item: object) -> object:
        return item.tolist() if isinstance(item, np.generic | np.ndarray) else str(item)

    return to_json(value, inf_nan_mode="null", fallback=convert_unknown).decode()


def write_page(
    kind: OutputKind, path: Path, title: str, data: Mapping[str, object], template: str | None = None
) -> None:
    """Fill in `template`, by default that of `kind`. Users' text is escaped, or is JSON that scripts insert as text."""
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).with_name("page")), autoescape=True)
    environment.policies.update({"json.dumps_function": encode_json, "json.dumps_kwargs": {}})
    page = environment.get_template(f"{template or kind}.html")
    save_text(page.render(title=title, data=data, marker=format_marker(kind)), path, kind)
