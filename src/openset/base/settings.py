"""The typed settings that ``--set`` reaches. Modalities, methods and scorers declare their own."""

from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from openset.base.errors import OpensetError, cause_of


class Record(BaseModel):
    """These values are checked once, whether a user or a model file gave them, and never change."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Settings(Record):
    @classmethod
    def names(cls) -> set[str]:
        return {each.alias or name for name, each in cls.model_fields.items()}

    @classmethod
    def of(cls, values: Mapping[str, object]) -> Self:
        """Validate the values that belong to this class, and ignore the others."""
        try:
            return cls(**{name: values[name] for name in cls.names() & values.keys()})
        except ValidationError as error:
            raise OpensetError(f"bad setting {cause_of(error)}") from error


def _from_text(value: object) -> object:
    value = str(value) if isinstance(value, int | float) else value
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


CommaSeparated = BeforeValidator(_from_text)
