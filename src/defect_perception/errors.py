"""Errors whose message is meant for the user. Anything else is a bug and keeps its traceback."""

import re

from pydantic import ValidationError

_IN_PATH = re.compile(r"(?i)(password|pwd|token)=\S+")
_BEFORE_HOST = re.compile(r"(?<=://)\S*(?=@)")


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
    """Of any address in it. Some cameras take theirs in the path."""
    return _BEFORE_HOST.sub("***", _IN_PATH.sub(r"\1=***", text))


def describe_invalid(error: ValidationError) -> str:
    """One line that names each bad field."""
    return "; ".join(
        ": ".join(filter(None, (".".join(map(str, problem["loc"])), problem["msg"])))
        for problem in error.errors()
    )
