"""Dataclasses whose fields pydantic checks, with errors of one line."""

import dataclasses
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_origin

from lorentzgnn_hypervd.errors import InputError

if TYPE_CHECKING:
    from pydantic import BaseModel


def setting(default: Any, text: str, *, low: float = 0, high: float = 1e6) -> Any:
    """A field with its help text. The bounds apply to numbers."""
    return dataclasses.field(default=default, metadata={"help": text, "low": low, "high": high})


def choices(field: dataclasses.Field) -> tuple[str, ...]:
    return get_args(field.type) if get_origin(field.type) is Literal else ()


@dataclass(frozen=True)
class Checked:
    def __post_init__(self) -> None:
        from pydantic import ValidationError  # only here, so that --help need not load it

        # NumPy's scalars and tensors of no dimensions count as Python's.
        values = {k: v.item() if getattr(v, "ndim", 1) == 0 else v for k, v in vars(self).items()}
        section: type = type(self)
        try:
            checked = _schema(section).model_validate(values, strict=True)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            wanted = _describe(self.__dataclass_fields__[name])
            raise InputError(f"{name} must be {wanted}, not {values[name]!r}") from None
        vars(self).update(checked)


@cache
def _schema(section: type) -> type[BaseModel]:
    from pydantic import Field, create_model

    fields: dict[str, Any] = {}
    for field in dataclasses.fields(section):
        bounds = Field(ge=field.metadata["low"], le=field.metadata["high"])
        is_number = field.type is not bool and not choices(field)
        fields[field.name] = Annotated[field.type, bounds] if is_number else field.type, ...
    return create_model(section.__name__, **fields)


def _describe(field: dataclasses.Field) -> str:
    if choices(field):
        return f"one of {', '.join(choices(field))}"
    if field.type is bool:
        return "true or false"
    number = "a whole number" if field.type is int else "a number"
    return f"{number} from {field.metadata['low']:.10g} to {field.metadata['high']:.10g}"
