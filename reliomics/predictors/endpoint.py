"""The definition of a survival model's outcome, beyond a time and an event."""

from operator import not_

from pydantic import Field, PositiveFloat

from reliomics.core.settings import Settings

OVERALL_SURVIVAL = "overall survival"
COMPETING_RISKS_NOTE = (
    "The model allows for competing events (Fine and Gray): the event-free probability is one minus the cumulative "
    "incidence of the event, and hazard ratios are of its subdistribution."
)


class Endpoint(Settings):
    """A name, a fixed horizon and competing events. `validate` defines the outcome of new patients in the same way.

    With competing events the model is Fine and Gray's: a hazard is a subdistribution hazard, and survival is one minus
    the cumulative incidence of the event.

    Attributes:
        name: What the curves show, such as "overall survival" or "freedom from recurrence". None if it is unknown.
        horizon_years: Follow-up was censored at this time.
        competing_values: The normalised values of the event column that meant a competing event.
    """

    name: str | None = Field(None, exclude_if=not_)
    horizon_years: PositiveFloat | None = None
    competing_values: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """The display name inside a sentence. An endpoint without a name is never presented as survival."""
        return self.name or "event-free probability"

    @property
    def title(self) -> str:
        """`label` with an upper-case first letter."""
        return self.label[0].upper() + self.label[1:]

    @property
    def qualifier(self) -> str:
        """The suffix " for NAME", as in "the C-index for overall survival", or "" without a name."""
        return f" for {self.name}" if self.name else ""
