"""Gives a command one option for each setting."""

import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Optional, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from defect_perception.settings import (
    InspectSettings,
    NodeSettings,
    Settings,
    parse_settings,
    read_parameter_file,
)

INFERENCE_SETTINGS = ("model", "zoom", "reader", "depth", "backend", "gpu_frame", "threads")
_PANEL = "Settings"
_ALL_NAMES = {*InspectSettings.model_fields, *NodeSettings.model_fields}
Command = Callable[..., None]
TopicOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=TOPIC", help="A bag's topic to use, as in image=/left/image."),
]


def chosen_topics(given: list[str] | None) -> dict[str, str]:
    return dict(entry.partition("=")[::2] for entry in given or [])


def with_settings(kind: type[Settings], only: Collection[str] = ()) -> Callable[[Command], Command]:
    """Replaces a command's `settings` by `--params FILE`, and options that override that."""
    fields = {name: field for name, field in kind.model_fields.items() if not only or name in only}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_options(params: Path | None, **arguments: Any) -> None:
            values = read_parameter_file(params) if params else {}
            # One file serves the node and the commands, so each leaves the other's settings alone.
            values = {
                n: v for n, v in values.items() if n in kind.model_fields or n not in _ALL_NAMES
            }
            given = {name: arguments.pop(name) for name in fields}
            values |= {name: value for name, value in given.items() if value not in (None, [])}
            command(settings=parse_settings(kind, values), **arguments)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        file = typer.Option(help="A ROS parameter file of the node.", rich_help_panel=_PANEL)
        added = [_keyword("params", Path, file), *(_option(*entry) for entry in fields.items())]
        with_options.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        with_options.__annotations__ = {p.name: p.annotation for p in (*own, *added)}
        return with_options

    return decorate


def _option(name: str, field: FieldInfo) -> inspect.Parameter:
    is_choice = get_origin(field.annotation) is Literal
    option = typer.Option(
        help=field.description,
        show_default=str(field.default),
        metavar="|".join(get_args(field.annotation)) if is_choice else None,
        rich_help_panel=_PANEL,
    )
    kind = list[str] if get_origin(field.annotation) is list else field.annotation
    return _keyword(name, str if is_choice else kind, option)


def _keyword(name: str, kind: Any, option: Any) -> inspect.Parameter:
    annotation = Annotated[Optional[kind], option]  # type: ignore[valid-type]  # noqa: UP045
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
