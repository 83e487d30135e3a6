"""Writes api.md from the docstrings: ``python docs/build_api.py``. A test keeps it current."""

import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import fastmlp
import fastmlp.plot

INTRODUCTION = """\
# API reference

Made from the docstrings by `python docs/build_api.py`. The estimators also have scikit-learn's
`score`, `get_params`, `set_params` and metadata requests, and the two MLPs its `set_callbacks`.
"""
LISTS = ("Parameters", "Attributes", "Returns", "Raises")


def as_markdown(docstring: str, seen: set[str]) -> str:
    """Convert numpydoc, leaving out the entries in `seen` and adding this docstring's to it."""
    docstring = re.sub(r":\w+:`~?(.*?)`", r"`\1`", docstring).replace("``", "`")
    summary, *sections = re.split(r"^(\w[\w ]*)\n-+\n", docstring, flags=re.MULTILINE)
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
        elif title in LISTS:
            entries = re.findall(r"^(\S.*)\n?((?: +.*\n?)*)", body, flags=re.MULTILINE)
            items = [
                " ".join(f"- `{head}`{':' * bool(text)} {text}".split()) for head, text in entries
            ]
            new = [item for item in items if item not in seen]
            seen.update(items)
            if len(new) < len(items):
                title += ", besides those shared with the estimator above"
            lines = (textwrap.fill(item, 100, subsequent_indent="  ") for item in new)
            parts.append(f"{title}:\n\n" + "\n".join(lines))
        else:
            parts.append(body.strip())
    return "\n\n".join(parts)


def call(name: str, function: Any) -> str:
    """Return the name with its parameters and their defaults."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def own_methods(cls: type) -> dict[str, Any]:
    """Return the public methods that this project wrote and documented."""
    return {
        name: member
        for name, member in inspect.getmembers(cls, callable)
        if not name.startswith("_")
        and getattr(member, "__module__", "").startswith("fastmlp")
        and "---" in (member.__doc__ or "")
    }


def render() -> str:
    parts, shared = [INTRODUCTION], {"MLP": set(), "Tabular": set()}
    public = {name: getattr(fastmlp, name) for name in fastmlp.__all__}
    public |= {f"plot.{name}": value for name, value in vars(fastmlp.plot).items()}
    for name, value in sorted(public.items(), key=lambda item: not item[0].startswith("MLP")):
        if not (callable(value) and getattr(value, "__module__", "").startswith("fastmlp")):
            continue
        seen = next((entries for kind, entries in shared.items() if name.startswith(kind)), set())
        title = name if inspect.isclass(value) else call(name, value)
        parts.append(f"## `{title}`\n\n{as_markdown(inspect.getdoc(value) or '', seen)}\n")
        for method_name, method in own_methods(value).items() if inspect.isclass(value) else ():
            text = as_markdown(inspect.getdoc(method) or "", set())
            parts.append(f"### `{call(f'{name}.{method_name}', method)}`\n")
            parts.append("As above.\n" if text in seen else f"{text}\n")
            seen.add(text)
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render(), "utf-8")
