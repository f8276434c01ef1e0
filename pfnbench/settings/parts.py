"""A part's settings are the arguments of its class or function, and are checked against that signature."""

import inspect
import json
from collections.abc import Callable, Mapping
from inspect import Parameter
from pkgutil import resolve_name
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from pfnbench.settings.base import Part
from pfnbench.settings.config import no_such_setting

Parameters = Mapping[str, Parameter]


def parameters(factory: Callable[..., Any], skip: int = 0) -> dict[str, Parameter]:
    """By name, without the first `skip`, which the caller supplies."""
    try:
        signature = inspect.signature(factory, eval_str=True)
    except NameError:  # an annotation names something that is imported only for type checkers
        signature = inspect.signature(factory)
    return dict(list(signature.parameters.items())[skip:])


def named(accepted: Parameters) -> dict[str, Parameter]:
    """Without `*args` and `**kwargs`."""
    return {name: item for name, item in accepted.items() if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)}


def _is_part(value: Any) -> bool:
    return isinstance(value, Mapping) and Part.key in value


def _converted(value: Any, annotation: Any, name: str) -> Any:
    if annotation is Parameter.empty or isinstance(annotation, str):
        return value
    try:
        adapter: Any = TypeAdapter(
            tuple[annotation], config=ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
        )
        return adapter.validate_python((value,))[0]
    except PydanticUserError:  # a type that cannot be checked, such as a protocol
        return value
    except ValidationError as error:
        expected = dict.fromkeys(problem["msg"].removeprefix("Input should be ") for problem in error.errors())
        raise ValueError(f"{name} must be {' or '.join(expected)}; got {value!r}.") from None


def checked(accepted: Parameters, settings: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """The settings in the types that the parameters name. `prefix`, such as `prior.`, goes into the messages."""
    known = named(accepted)
    takes_any = any(item.kind is item.VAR_KEYWORD for item in accepted.values())
    if not takes_any and (unknown := [name for name in settings if name not in known]):
        raise no_such_setting(f"{prefix}{unknown[0]}", list(known))
    if absent := [name for name, item in known.items() if item.default is item.empty and name not in settings]:
        raise ValueError(f"Give a value for {prefix}{absent[0]}, as in {prefix}{absent[0]}=...")
    return {
        name: _converted(value, known[name].annotation, prefix + name)
        if name in known and not _holds_parts(value)
        else value
        for name, value in settings.items()
    }


def with_defaults(accepted: Parameters, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting spelt out, as JSON would return it, so that a record never depends on a later default."""
    defaults = {name: item.default for name, item in named(accepted).items() if _is_plain(item.default)}
    return json.loads(json.dumps(defaults | dict(settings), default=str))


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)


def _holds_parts(value: Any) -> bool:
    return _is_part(value) or (isinstance(value, Mapping) and any(map(_holds_parts, value.values())))


def _with_parts_built(value: Any, prefix: str) -> Any:
    if _is_part(value):
        return build(Part.from_mapping(value), prefix)
    if _holds_parts(value):
        return {name: _with_parts_built(item, f"{prefix}{name}.") for name, item in value.items()}
    return value


def locate(path: str) -> Any:
    """Only ever for a path that the user gave, never for one from a stored file."""
    try:
        return resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"{path} could not be imported: {error}. If it is your own, name it in plugins.") from None


def build(part: Part, prefix: str = "", **supplied: Any) -> Any:
    """Calls the part with its checked settings, and with `supplied`. Settings that are parts are built first."""
    factory = locate(part.name)
    accepted = {name: item for name, item in parameters(factory).items() if name not in supplied}
    if taken := [name for name in supplied if name in part.settings]:
        raise ValueError(f"There is no setting '{prefix}{taken[0]}'; give {taken[0]} by itself.")
    settings = checked(accepted, part.settings, prefix)
    return factory(**supplied, **{name: _with_parts_built(item, f"{prefix}{name}.") for name, item in settings.items()})
