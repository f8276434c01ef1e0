"""What code a class or function runs: a digest of its source and of all that it uses, and its libraries' versions.

The walk follows names from definition to definition, through pfnbench and the user's own modules. Comments, docstrings,
annotations, layout and unrelated definitions in the same file do not count.
"""

import ast
import hashlib
import importlib.util
import inspect
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

# These carry data around and fit no model, so an upgrade of theirs should not cost hours of tuning.
PLUMBING = {"cloudpickle", "filelock", "narwhals", "numpy", "pandas", "pyarrow", "pydantic", "safetensors", "scipy"}
# The command's own machinery, and the tables, which a score's `setup_id` covers.
NOT_FOLLOWED = tuple(f"pfnbench.{name}" for name in ("fingerprint", "formats", "plugins", "runs", "settings", "tasks"))
EVERYTHING = "*"
Name = tuple[str, str]  # a module, and a name in it


@dataclass(frozen=True)
class Fingerprint:
    code: str
    libraries: dict[str, str]


class _Bare(ast.NodeTransformer):
    """Removes what cannot change a result."""

    def generic_visit(self, node: Any) -> Any:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
        for name in {"annotation", "returns"} & set(node._fields):
            setattr(node, name, ast.Constant(None) if isinstance(node, ast.AnnAssign) else None)
        return super().generic_visit(node)


def _imports(node: ast.AST, package: str) -> Iterator[tuple[str, str, str]]:
    """(the name bound, the module, the name taken from it)."""
    for inner in ast.walk(node):
        if isinstance(inner, ast.Import):
            yield from ((item.asname or item.name.partition(".")[0], item.name, EVERYTHING) for item in inner.names)
        elif isinstance(inner, ast.ImportFrom):
            module = importlib.util.resolve_name("." * inner.level + (inner.module or ""), package)
            yield from ((item.asname or item.name, module, item.name) for item in inner.names)


def _defined(statement: ast.AST) -> Iterator[str]:
    """The names that a top-level statement defines or changes."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        yield statement.name
    elif isinstance(statement, ast.If | ast.Try | ast.With | ast.For):
        if "__name__" not in ast.unparse(getattr(statement, "test", ast.Pass())):
            yield from (name for inner in ast.iter_child_nodes(statement) for name in _defined(inner))
    elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr):
        targets = getattr(statement, "targets", None) or [getattr(statement, "target", None) or statement.value]
        for target in targets:
            changed = target.func if isinstance(target, ast.Call) else target
            yield from (inner.id for inner in ast.walk(changed) if isinstance(inner, ast.Name))  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Module:
    package: str
    definitions: dict[str, list[ast.stmt]]
    imports: list[tuple[str, str, str]]


@cache
def _parse(source: str, package: str) -> _Module:
    statements = _Bare().visit(ast.parse(source)).body
    outside = [item for item in statements if not isinstance(item, ast.FunctionDef | ast.ClassDef)]
    imports = [found for statement in outside for found in _imports(statement, package)]
    definitions = defaultdict(list)
    for statement in statements:
        # A call on something imported, such as a registration, belongs to no definition here.
        for name in set(_defined(statement)) - {bound for bound, *_ in imports if isinstance(statement, ast.Expr)}:
            definitions[name].append(statement)
    return _Module(package, dict(definitions), imports)


def _source_file(module: str) -> Path | None:
    if module in sys.modules:
        origin = getattr(sys.modules[module], "__file__", None)
    else:
        try:
            origin = getattr(importlib.util.find_spec(module), "origin", None)
        except (ImportError, ValueError):
            origin = None
    return Path(origin) if origin and origin.endswith(".py") and Path(origin).is_file() else None


def is_library(package: str) -> bool:
    file = _source_file(package)
    return (
        not file
        or any(part in ("site-packages", "dist-packages") for part in file.parts)
        or file.is_relative_to(sysconfig.get_path("stdlib"))
    )


_distributions = cache(metadata.packages_distributions)


@cache
def library_version(package: str) -> str | None:
    """Of the installed distribution that provides the importable `package`."""
    try:
        return metadata.version({"sklearn": "scikit-learn"}.get(package, package)).partition("+")[0]
    except metadata.PackageNotFoundError:
        names = _distributions().get(package)
        return metadata.version(names[0]) if names else None


def _bytecode(made: Any) -> str:
    """Stands in for the source of what was defined in a notebook."""
    members = vars(made).values() if inspect.isclass(made) else [made]
    waiting, parts = [member.__code__ for member in members if inspect.isfunction(member)], []
    while waiting:
        code = waiting.pop()
        waiting += filter(inspect.iscode, code.co_consts)
        parts.append((code.co_code, code.co_names, [item for item in code.co_consts if not inspect.iscode(item)]))
    return repr(parts)


@cache
def _uses(statement: ast.stmt, module: str, package: str) -> tuple[str, set[Name]]:
    """A statement's text, and the names that it reaches."""
    own = {(module, inner.id) for inner in ast.walk(statement) if isinstance(inner, ast.Name)}
    return ast.unparse(statement), own | {(source, taken) for _, source, taken in _imports(statement, package)}


def _read(module: str) -> _Module | None:
    if not (file := _source_file(module)):
        return None
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    return _parse(importlib.util.decode_source(file.read_bytes()), package)


def _definition(module: str, name: str, parsed: _Module) -> tuple[list[str], set[Name]]:
    """The texts that define a name in a module, and the names that they, or its import, lead to."""
    if name == EVERYTHING:
        imported = {(source, taken) for _, source, taken in parsed.imports}
        return [], imported | {(module, defined) for defined in parsed.definitions}
    reached = {(source, taken) for bound, source, taken in parsed.imports if bound == name}
    if not reached and name not in parsed.definitions:
        reached = {(source, name) for bound, source, _ in parsed.imports if bound == EVERYTHING}
        reached |= {(f"{module}.{name}", EVERYTHING)} if parsed.package == module else set()  # a package's module
    uses = [_uses(statement, module, parsed.package) for statement in parsed.definitions.get(name, ())]
    return [text for text, _ in uses], reached.union(*(names for _, names in uses))


def fingerprint(roots: Iterable[Any], within: str | None = "pfnbench") -> Fingerprint:
    """`roots` are classes and functions. Of pfnbench's own code, only that `within` one module or package counts.

    Example:
        fingerprint([CatBoost]).libraries  # {"catboost": "1.2.10", "sklearn": "1.9.1"}
    """
    texts, libraries, seen, waiting, own = set(), set(), set(), [], {"pfnbench"}
    for root in roots:
        own.add(root.__module__.partition(".")[0])
        if _source_file(root.__module__):
            waiting.append((root.__module__, root.__qualname__.partition(".")[0]))
        else:
            texts.add(_bytecode(root))
    read, library = cache(_read), cache(is_library)  # for this walk only, since files change
    while waiting:
        module, name = wanted = waiting.pop()
        package = module.partition(".")[0]
        followed = module == within or (within and module.startswith(within) and not module.startswith(NOT_FOLLOWED))
        if wanted in seen or (package == "pfnbench" and not followed):
            continue
        seen.add(wanted)
        if package not in own and library(package):
            libraries.add(package)
        elif parsed := read(module):
            found, reached = _definition(module, name, parsed)
            texts.update(found)
            waiting += reached
    versions = {name: library_version(name) for name in sorted(libraries - PLUMBING - sys.stdlib_module_names)}
    code = hashlib.sha256("\n".join(sorted(texts)).encode()).hexdigest()[:16]
    return Fingerprint(code, {name: version for name, version in versions.items() if version})
