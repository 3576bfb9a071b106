"""Read and write YAML with the scalars of YAML 1.2. Repeated keys and oversized documents are rejected."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from environments.core.errors import UserError, check_path_access
from environments.core.settings import AmbiguousWord, normalise_key

MAX_FILE_BYTES = 1_000_000
MAX_DEPTH = 30
MAX_VALUES = 100_000
"""After aliases are expanded."""

Origins = dict[tuple[str, ...], str]
"""The source location of each key, by its path."""

_TAG_PREFIX = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """YAML 1.2's scalars. Under 1.1, `1e-3` is text, `010` is 8, `1:30` is 90 and `on` is true."""

    yaml_implicit_resolvers: dict[Any, Any] = {}
    yaml_constructors = {
        tag: constructor
        for tag, constructor in yaml.SafeLoader.yaml_constructors.items()
        if not str(tag).endswith(("binary", "timestamp", "set", "omap", "pairs"))  # JSON cannot store these.
    }
    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _make_yaml_error(self.peek_event(), f"nested more than {MAX_DEPTH} deep")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> object:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):
            tag = node.tag.replace(_TAG_PREFIX, "!!")
            raise _make_yaml_error(node, f"{node.value!r:.60} is not a valid {tag}") from None


def _construct_ambiguous_word(loader: _Loader, node: yaml.ScalarNode) -> AmbiguousWord:
    return AmbiguousWord(loader.construct_scalar(node))


def _construct_int(loader: _Loader, node: yaml.ScalarNode) -> int:
    text = str(loader.construct_scalar(node)).replace("_", "")
    return int(text, 0 if text.startswith(("0x", "0o")) else 10)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9][0-9_]*|0x[0-9a-fA-F]+|0o[0-7]+",
    "float": r"[-+]?([0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)",
    "merge": r"<<",
    "ambiguous": r"(?i:yes|no|on|off|true|false)|None",
}.items():
    _Loader.add_implicit_resolver(_TAG_PREFIX + _tag, re.compile(rf"(?=.{{0,100}}$)({_pattern})$"), None)
_Loader.add_constructor(f"{_TAG_PREFIX}int", _construct_int)
_Loader.add_constructor(f"{_TAG_PREFIX}ambiguous", _construct_ambiguous_word)


def _make_yaml_error(node_or_event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node_or_event.start_mark)


def _record_key_lines(
    node: yaml.Node, path: tuple[str, ...], lines: dict[tuple[str, ...], int], remaining_values: list[int]
) -> None:
    """Record each key's line in `lines`, expanding aliases until `remaining_values` values have been visited."""
    remaining_values[0] -= 1
    if remaining_values[0] < 0 or len(path) > MAX_DEPTH:
        raise _make_yaml_error(
            node, f"more than {MAX_VALUES:,} values or {MAX_DEPTH} levels, once aliases are expanded"
        )
    children: list[tuple[str, yaml.Node, yaml.Node]] = []
    if isinstance(node, yaml.SequenceNode):
        children = [(str(i), item, item) for i, item in enumerate(node.value)]
    elif isinstance(node, yaml.MappingNode):
        children = [
            (normalise_key(key.value if isinstance(key, yaml.ScalarNode) else ""), key, value)
            for key, value in node.value
        ]
    elif isinstance(node, yaml.ScalarNode) and node.style == "|":  # Its text starts on the line after the `|`.
        for index in range(node.value.count("\n") + 1):
            lines[*path, str(index)] = node.start_mark.line + 2 + index
        remaining_values[0] -= node.value.count("\n")
    first_lines: dict[str, int] = {}
    for name, key, value in children:
        if name in first_lines and key.tag != f"{_TAG_PREFIX}merge":
            raise _make_yaml_error(key, f"'{name}' is repeated; it first appears on line {first_lines[name]}. Keep one")
        first_lines[name] = lines[*path, name] = key.start_mark.line + 1
        _record_key_lines(value, (*path, name), lines, remaining_values)


def parse(text: bytes | str, source: str) -> tuple[Any, Origins]:
    lines: dict[tuple[str, ...], int] = {}
    try:
        loader = _Loader(text)
        if (node := loader.get_single_node()) is None:
            return None, {}
        _record_key_lines(node, (), lines, [MAX_VALUES])
        data = loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        assert error.problem_mark
        problem = "a tab; YAML is indented with spaces" if "'\\t'" in str(error.problem) else error.problem
        if "\N{NO-BREAK SPACE}" in (error.problem_mark.buffer or ""):
            problem = f"{problem}. The file has a non-breaking space, which YAML does not count as a space"
        raise UserError(f"{source}, line {error.problem_mark.line + 1}: {problem}.") from None
    except yaml.reader.ReaderError as error:
        raise UserError(f"{source} is not text that YAML can read ({error.reason}). Save it as UTF-8.") from None
    except (ValueError, OverflowError) as error:  # Such as an escape sequence beyond Unicode's range.
        raise UserError(f"{source}, line {loader.line + 1}: {error}.") from None
    return data, {path: f"{source}, line {line}" for path, line in lines.items()}


def read_mapping(path: Path) -> tuple[dict[str, Any], Origins]:
    check_path_access(path)
    try:
        with path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if len(text) > MAX_FILE_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes for a YAML file.")
    data, origins = parse(text, str(path))
    if not isinstance(data, dict):
        raise UserError(
            f"{path} {'is empty' if data is None else 'is not a mapping'}. It should hold lines of `key: value`."
        )
    return data, origins


class _Dumper(yaml.SafeDumper):
    """Quotes any text that either version of YAML would read as something else."""


_Dumper.yaml_implicit_resolvers = {**_Dumper.yaml_implicit_resolvers, **_Loader.yaml_implicit_resolvers}
_Dumper.add_representer(AmbiguousWord, _Dumper.represent_str)
_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def to_yaml(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


def is_dumped_form(data: Mapping[str, object], path: Path) -> bool:
    """Return whether the file at `path`, which holds `data`, has exactly the layout that `to_yaml` gives it."""
    return path.is_file() and to_yaml(data).encode().splitlines() == path.read_bytes().splitlines()
