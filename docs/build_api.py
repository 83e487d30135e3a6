"""Writes api.md from the docstrings: ``python docs/build_api.py``. A test keeps it current."""

import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import griffe

INTRODUCTION = """\
# API reference

Made from the docstrings by `python docs/build_api.py`. The estimators also have scikit-learn's
`score`, `get_params`, `set_params`, `set_callbacks` and metadata requests.
"""
MODULES = ["fastmlp", "fastmlp.plot"]


def as_items(entries: list[Any]) -> Iterator[str]:
    """Yield list items. Names that share a line of the docstring share an item."""
    for (kind, default, text), group in itertools.groupby(
        entries, lambda entry: (entry.annotation, getattr(entry, "value", None), entry.description)
    ):
        names = ", ".join(getattr(entry, "name", "") for entry in group)
        head = " : ".join(filter(None, [names, kind])) + (f", default={default}" if default else "")
        yield " ".join(f"- `{head}`{':' * bool(text)} {text}".split())


def as_markdown(documented: Any, seen: set[str]) -> str:
    """Convert a docstring, leaving out the entries in `seen` and adding its own to that."""
    text = re.sub(r":\w+:`~?(.*?)`", r"`\1`", inspect.getdoc(documented) or "").replace("``", "`")
    # griffe would take the first choice in braces for the default, and would drop "optional".
    text = re.sub(r" : \{(.*?)\}", r" : \1", text).replace(", optional\n", ", default=None\n")
    parts = []
    for section in griffe.parse_numpy(griffe.Docstring(text), warnings=False):
        if section.kind is griffe.DocstringSectionKind.text:
            parts.append(section.value)
        elif section.kind is griffe.DocstringSectionKind.examples:
            parts += [f"```pycon\n{code}\n```" for _, code in section.value]
        else:
            items = list(as_items(section.value))
            new = [item for item in items if item not in seen]
            seen.update(items)
            shared = ", besides those shared with the estimator above" * (new != items)
            lines = "\n".join(textwrap.fill(item, 100, subsequent_indent="  ") for item in new)
            parts.append(f"{section.kind.value.capitalize()}{shared}:\n\n{lines}")
    return "\n\n".join(parts)


def call(name: str, function: Any) -> str:
    """Return the name with its parameters and their defaults."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def is_ours(name: str, value: Any) -> bool:
    home = getattr(value, "__module__", None) or ""
    return callable(value) and not name.startswith("_") and home.startswith("fastmlp")


def public_names() -> dict[str, Any]:
    found = {}
    for module in map(import_module, MODULES):
        own = [
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        for name in getattr(module, "__all__", own):
            if is_ours(name, value := getattr(module, name)):
                found[f"{module.__name__}.{name}".removeprefix("fastmlp.")] = value
    return found


def render() -> str:
    parts, shared = [INTRODUCTION], {"MLP": set(), "Tabular": set()}
    for name, value in sorted(public_names().items(), key=lambda item: item[0][:3] != "MLP"):
        seen = next((entries for kind, entries in shared.items() if kind in name), set())
        title = name if inspect.isclass(value) else call(name, value)
        parts.append(f"## `{title}`\n\n{as_markdown(value, seen)}\n")
        for method_name, method in inspect.getmembers(value) if inspect.isclass(value) else ():
            if is_ours(method_name, method) and "---" in (method.__doc__ or ""):
                text = as_markdown(method, set())
                parts.append(f"### `{call(f'{name}.{method_name}', method)}`\n")
                parts.append("As above.\n" if text in seen else f"{text}\n")
                seen.add(text)
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render(), "utf-8")
