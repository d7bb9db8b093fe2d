"""Typed settings. Every setting is part of the identity of the work it belongs to, unless it is marked `NoEffect`."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from selfdx.core.errors import InputError
from selfdx.core.files import file_hash
from selfdx.core.identity import Identity, file_identity
from selfdx.core.models.hub import folder_digest
from selfdx.core.records import explain, nearest
from selfdx.core.user_code import code_digest, split_reference

_NO_EFFECT = "no effect"
_Value = TypeVar("_Value")
# Marks a setting that changes no result, such as a number of threads.
NoEffect = Annotated[_Value, _NO_EFFECT]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="wrap")
    @classmethod
    def _known_keys(cls, value: Any, validate: Callable[[Any], Self]) -> Self:
        if not isinstance(value, dict) or cls.model_config.get("extra") == "allow":
            return validate(value)
        valid = list(cls.model_fields)
        problems = [f"unknown key '{key}'. {nearest(str(key), valid)}" for key in value if key not in valid]
        if not problems:
            return validate(value)
        try:
            validate(value)
        except ValidationError as error:
            problems += explain(error)
        raise ValueError("\n".join(problems))

    @classmethod
    def keys_without_effect(cls) -> set[str]:
        return {name for name, field in cls.model_fields.items() if _NO_EFFECT in field.metadata}

    def as_identity(self) -> Identity:
        """Record every setting that can change a result, whether the user set it or it has its default."""
        values = self.model_dump(mode="json", exclude=self.keys_without_effect(), exclude_none=True)
        return {name: with_file_digests(value) for name, value in values.items()}


def with_file_digests(value: Any) -> Any:
    """Replace each path in a setting's value with a record of the file. Loading a config makes its paths absolute."""
    if isinstance(value, dict):
        return {name: with_file_digests(item) for name, item in value.items()}
    if isinstance(value, list):
        return [with_file_digests(item) for item in value]
    if not (isinstance(value, str) and Path(value).is_absolute()):
        return value
    content = None
    with suppress(OSError, ValueError, InputError):
        if split_reference(value):
            content = code_digest(value)
        elif Path(value).is_dir():
            content = folder_digest(Path(value))
        else:
            content = file_hash(Path(value))
    return file_identity(value, content)
