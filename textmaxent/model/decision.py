"""How summed weights become probabilities and answers."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field


class Decision(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    reference_mass: Annotated[float, Field(ge=1e-30, le=1e30)] | None = None
    """The summed variance of an average training event, if scores are scaled by length."""
    temperature: Annotated[float, Field(ge=1e-3, le=1e3)] = 1.0
    flattening: Annotated[float, Field(ge=0, le=1)] = 0.0
    typical_spread: Annotated[float, Field(ge=1e-30, le=1e30)] = 1.0
    """With `flattening`, how the temperature rises for an event whose scores lie far apart."""
    offset: Annotated[float, Field(ge=-100, le=100)] = 0.0
    """Multi-label: added to every label's log odds."""
    thresholds: tuple[Annotated[float, Field(ge=0, le=1)], ...] = ()
    """Multi-label: the probability from which each label is given."""
    recall_bias: Annotated[float, Field(ge=-100, le=100)] = 0.0
