"""The reference of the public Python names, from their signatures and docstrings."""

import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from docs.generator.results import ROOT

__all__ = ["reference", "source"]


def source(path: str) -> str:
    """A file of the repository, as a block of code."""
    return f"```{path.rpartition('.')[2]}\n{(ROOT / path).read_text(encoding='utf-8')}```"


def _docstring(thing: Any) -> str:
    """Its own: not a base class's, and not the signature that a dataclass writes for itself."""
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if text.startswith(f"{getattr(thing, '__name__', '')}(") else text


def _as_markdown(docstring: str) -> str:
    """Google-style sections become lists, or for an example a block of code."""

    def section(match: re.Match) -> str:
        title, body = match[1], textwrap.dedent(match[2]).strip("\n")
        if title == "Example":
            return f"\n```py\n{body}\n```\n\n"
        if title in ("Args", "Attributes"):
            return (
                "\n"
                + re.sub(r"^([\w*, ]+): ", r"- `\1`: ", body, flags=re.MULTILINE).replace("\n    ", "\n  ")
                + "\n\n"
            )
        return f"\n{title}: {body}\n\n"

    text = re.sub(
        r"^(Args|Attributes|Returns|Raises|Example):\n((?:(?: .*)?(?:\n|$))+)", section, docstring, flags=re.M
    )
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _defaults(kind: Any) -> dict[str, Any]:
    """Those that a dataclass makes afresh for each instance, and so leaves out of its signature."""
    made = [item for item in fields(kind) if item.default_factory is not MISSING] if is_dataclass(kind) else []
    return {item.name: item.default_factory() for item in made}


def _short(value: Any) -> str:
    return repr(value) if value is None or isinstance(value, str | int | float | list | tuple | dict) else "..."


def _signature(name: str, thing: Any) -> str:
    made, words = _defaults(thing), []
    for item in inspect.signature(thing).parameters.values():
        stars = {item.VAR_POSITIONAL: "*", item.VAR_KEYWORD: "**"}.get(item.kind, "")
        if item.kind is item.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        default = "" if item.default is item.empty else f"={_short(made.get(item.name, item.default))}"
        words += [stars + item.name + default] * (item.name not in ("self", "cls"))
    return f"{name}({', '.join(words)})"


def _lines_of_help(kind: type) -> str:
    """What the command line's help says of each setting."""
    lines = []
    for item in (item for item in fields(kind) if item.metadata):
        choices = ", ".join(f"`{choice}`" for choice in item.metadata["choices"])
        lines.append(f"- `{item.name}`: {item.metadata['meaning']}" + f" ({choices})" * bool(choices))
    return "\n".join(lines)


def _members(kind: type, public: set[type]) -> Iterator[str]:
    """The methods and properties that have docstrings, with those inherited from our own private classes."""
    owners = [base for base in kind.__mro__ if base.__module__.startswith("pfnbench.")]
    seen = set()
    for owner in (base for base in owners if base is kind or base not in public):
        for name, member in vars(owner).items():
            function = (
                getattr(member, "fget", None) or getattr(member, "func", None) or getattr(member, "__func__", member)
            )
            if name.startswith("_") or name in seen or not inspect.isfunction(function) or not function.__doc__:
                continue
            seen.add(name)
            title = _signature(name, function) if callable(getattr(kind, name)) else name
            yield f"**`{title}`**\n\n{_as_markdown(_docstring(function))}"


def _entry(name: str, thing: Any, public: set[type], described: dict[type, str]) -> Iterator[str]:
    yield f"### {name}"
    if inspect.isclass(thing) or inspect.isfunction(thing):
        # A class without a constructor of its own has nothing to show.
        if not (call := _signature(name, thing)).endswith("(*args, **kwargs)"):
            yield f"```py\n{textwrap.fill(call, 116, subsequent_indent='    ', break_on_hyphens=False)}\n```"
        yield _as_markdown(_docstring(thing))
        yield _lines_of_help(thing) if is_dataclass(thing) else ""
        yield from _members(thing, public) if inspect.isclass(thing) and not name.endswith("Settings") else ()
    elif (first := described.setdefault(type(thing), name)) != name:
        yield f"It works as [{first}](#{first.lower()}) does."
    else:
        yield _as_markdown(_docstring(type(thing)))
        yield from _members(type(thing), public)


def reference(*modules: str) -> str:
    """A section for each module's `__all__`. Plain constants are left to the module's own docstring."""
    loaded = list(map(importlib.import_module, modules))
    public = {thing for module in loaded for name in module.__all__ if inspect.isclass(thing := getattr(module, name))}
    parts: list[str] = []
    described: dict[type, str] = {}
    for module in loaded:
        parts += [f"## {module.__name__}", _as_markdown(_docstring(module))]
        for name in module.__all__:
            thing = getattr(module, name)
            if getattr(thing, "__module__", "").startswith("pfnbench."):
                parts += _entry(name, thing, public, described)
    return "\n\n".join(filter(None, parts))
