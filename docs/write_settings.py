"""Write settings.md from the settings' own definitions: python docs/write_settings.py"""

import ast
import inspect
import json
import textwrap
from pathlib import Path

from agents.learners.hybrids.search import Search
from environments.core.settings import Component, Settings, _iterate_leaf_types
from environments.objectives import Objective
from poet import Genome, Learner, LevelScore, Network, Selector, Sink, Stage, Terrain
from poet.config.schema import Config
from poet.stages.coevolution.mutation_choice import MutationChoice
from poet.stages.coevolution.novelty import Novelty

FAMILIES = (
    Genome,
    Terrain,
    Objective,
    Stage,
    Selector,
    LevelScore,
    Novelty,
    MutationChoice,
    Learner,
    Network,
    Search,
    Sink,
)
PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """# Settings

Every setting and its default, written by `docs/write_settings.py`. Presets change many of them: `poet presets NAME`
shows which. A part shown as a mapping lists only where it differs from that part's own defaults.
"""


def format_cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def get_declared_fields(cls: type[Settings]) -> dict[str, str]:
    """Return the docstring of each field that `cls` declares, without the inherited ones."""
    body = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0].body
    docstrings = {}
    for node, following in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.AnnAssign) and node.target.id in cls.model_fields and node.target.id != "name":
            docstrings[node.target.id] = format_cell(following.value.value) if isinstance(following, ast.Expr) else ""
    return docstrings


def format_default(value: object) -> str:
    if isinstance(value, Settings):
        fields = type(value).model_fields
        changed = {key: item for key, item in value.to_dict().items() if getattr(value, key) != fields[key].default}
        return getattr(value, "name", "") or format_default(changed)
    if isinstance(value, tuple) and value and isinstance(value[0], Settings):
        return f"{len(value)} of them"
    return json.dumps(value).replace('"', "")


def format_section(cls: type[Settings], title: str, parts: list[type[Settings]]) -> str:
    base, rows = cls.__bases__[0], []
    for name, docstring in get_declared_fields(cls).items():
        field = cls.model_fields[name]
        nested = [
            leaf
            for leaf in _iterate_leaf_types(field.annotation)
            if isinstance(leaf, type) and issubclass(leaf, Settings)
        ]
        parts += [part for part in nested if not issubclass(part, Component) and part not in parts]
        links = [f"See [{part.__name__}](#{part.__name__.lower()})." for part in nested]
        default = (
            "required" if field.is_required() else f"`{format_default(field.get_default(call_default_factory=True))}`"
        )
        rows.append(f"| `{field.alias or name}` | {default} | {' '.join([docstring, *links]).strip()} |")
    inherits = (
        ""
        if base in (Settings, Component) or not (issubclass(base, Component) or base.model_fields)
        else f"Also has the settings of [{base.__name__}](#{base.__name__.lower()})."
    )
    name_line = f"`name: {name}`." if (name := getattr(cls.model_fields.get("name"), "default", "")) else ""
    description = " ".join(
        filter(None, [name_line, format_cell(cls.__doc__ or "") if cls not in FAMILIES else "", inherits])
    )
    table = "\n".join(["| Setting | Default | |", "|---|---|---|", *rows]) if rows else ""
    return "\n\n".join(filter(None, [f"{title} {cls.__name__}", description, table]))


def format_page() -> str:
    parts: list[type[Settings]] = []
    sections = [INTRODUCTION.strip(), format_section(Config, "##", parts)]
    for family in FAMILIES:
        members = [
            cls
            for cls in family.get_members().values()
            if cls.__module__.partition(".")[0] in ("agents", "environments", "poet")
        ]
        ancestors = [base for cls in sorted(members, key=lambda cls: cls.__name__) for base in reversed(cls.__mro__)]
        classes = [
            cls
            for cls in dict.fromkeys(ancestors)
            if issubclass(cls, family) and not cls.__module__.endswith("recipes")
        ]
        sections += [format_section(cls, "##" if cls is family else "###", parts) for cls in classes]
    sections.append("## Parts")
    for part in parts:  # The list grows as it is read.
        sections.append(format_section(part, "###", parts))
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(format_page(), encoding="utf-8")
