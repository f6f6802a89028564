"""The base classes of the typed settings that ``--set`` changes.

Each modality, method and scorer declares its own subclass of ``Settings``.
"""

from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from openset.base.errors import OpensetError, cause_of


class Record(BaseModel):
    """A pydantic model that is validated once, when it is made, and never changes.

    The values may come from a user or from a model file. Unknown fields, NaN and infinities are
    refused.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Settings(Record):
    """A group of settings. A subclass declares each setting as a field with a type and a default.

    Examples
    --------
    >>> class NeighbourSettings(Settings):
    ...     k: int = 5
    >>> NeighbourSettings.of({"k": "3", "meant_for_another_class": 1})
    NeighbourSettings(k=3)
    """

    @classmethod
    def names(cls) -> set[str]:
        """List the names by which a user gives these settings.

        Returns
        -------
        set of str
            Each field's alias, or its name if it has no alias.
        """
        return {field.alias or name for name, field in cls.model_fields.items()}

    @classmethod
    def of(cls, values: Mapping[str, object]) -> Self:
        """Pick out the values that belong to this class, and validate them.

        Parameters
        ----------
        values : mapping of str to object
            Settings by name, which may be text. Names that this class lacks are ignored.

        Returns
        -------
        Settings
            An instance of this class, with defaults for the settings that were not given.

        Raises
        ------
        OpensetError
            If a value has the wrong type, or is out of range.
        """
        try:
            return cls(**{name: values[name] for name in cls.names() & values.keys()})
        except ValidationError as error:
            raise OpensetError(f"bad setting {cause_of(error)}") from error


def _split_at_commas(value: object) -> object:
    """Turn text, or a single number, into a list of strings. Other values pass unchanged."""
    if isinstance(value, int | float | str):
        return [part.strip() for part in str(value).split(",")]
    return value


# Annotate a setting that holds several values with this, so that it also takes text such as "1,2".
CommaSeparated = BeforeValidator(_split_at_commas)
