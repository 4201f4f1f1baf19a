"""Errors whose message is meant for the user. Anything else is a bug and keeps its traceback."""

import re

from pydantic import ValidationError

_STREAM = re.compile(r"((?i:rtsps?|\w+(?=://\S*@))://)(\S*@)?([^/?\s]*)\S*")


class UserError(Exception):
    """Something that the user can put right; the message names the cause."""


class InputError(UserError):
    """A frame, photo, video, bag or label file cannot be read."""


class ModelError(UserError):
    """A model is missing, damaged or gives nonsense."""


class BackendError(UserError):
    """A back end cannot run on this machine."""


class RecordError(UserError):
    """The record of an inspection cannot be read or written."""


class SettingError(UserError):
    """A setting is unknown or has a bad value."""


def without_passwords(text: str) -> str:
    """Cuts each address in it down to its host, as some cameras take a password in the path."""

    def host_of(address: re.Match[str]) -> str:
        scheme, before, host = address.groups("")
        return scheme + ("***" if {"/", "?"} & set(before) else host)

    return _STREAM.sub(host_of, text)


def describe_invalid(error: ValidationError) -> str:
    """One line that names each bad field."""
    return "; ".join(
        ": ".join(filter(None, (".".join(map(str, problem["loc"])), problem["msg"])))
        for problem in error.errors()
    )
