"""A signature's hazard ratios as a paper tabulates them."""

import math
from typing import NamedTuple

from reliomics.predictors.signature import Signature
from reliomics.predictors.terms import Term
from reliomics.stats.estimate import Estimate
from reliomics.tables.ordering import format_category, sort_categories

_UNIT_STEP_SPANS = (1, 200)
"""A covariate whose training range has a width within these limits is reported per 1 unit."""


class HazardRatioRow(NamedTuple):
    """One row of the table. `term` and `ratio` are None for a reference level."""

    label: str
    term: Term | None
    ratio: Estimate | None


def tabulate_hazard_ratios(signature: Signature) -> list[HazardRatioRow]:
    """List the hazard ratios of image terms per SD, of numeric covariates in their units, and of categories in order.

    The label of a numeric covariate states its increment. A categorical one has a row for its reference level too.
    """
    rows: list[HazardRatioRow] = []
    ratios = {
        (term.name, term.level): (term, ratio)
        for term, ratio in zip(signature.terms, signature.hazard_ratios, strict=True)
    }
    for (name, level), (term, ratio) in ratios.items():
        if term.kind != "covariate":
            rows.append(HazardRatioRow(term.label, term, ratio))
        elif level is None:
            rows.append(_convert_to_own_units(term, ratio))
        elif not any(row.term and row.term.name == name for row in rows):
            reference_level, *_ = levels = signature.categories[name]
            rows += [
                HazardRatioRow(f"{name} = {format_category(label)}", *ratios.get((name, label), (None, None)))
                for label in sort_categories(levels)
                if label == reference_level or (name, label) in ratios
            ]
    return rows


def _convert_to_own_units(term: Term, ratio_per_sd: Estimate) -> HazardRatioRow:
    if term.transform == "log":
        increment, description = math.log(2), "doubling"
    else:
        span, (min_span, max_span) = term.training_range[1] - term.training_range[0], _UNIT_STEP_SPANS
        increment = 1 if not span or min_span <= span <= max_span else 10 ** math.floor(math.log10(span / 2))
        description = "unit" if increment == 1 else f"{increment:g} units"
    limits = {key: value ** (increment / term.scale) for key, value in ratio_per_sd.model_dump().items()}
    return HazardRatioRow(f"{term.name}, per {description}", term, Estimate(**limits))
