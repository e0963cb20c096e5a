"""The nomogram of a signature with clinical covariates: points for each variable, and outcomes for their sum."""

from dataclasses import dataclass
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from reliomics.predictors.risk import compute_percentile_scores
from reliomics.predictors.signature import REPORTED_YEARS, Signature
from reliomics.predictors.terms import Term
from reliomics.reports.plots.style import BLUE, INK, PAGE_WIDTH_IN, create_figure, escape_mathtext
from reliomics.tables.ordering import format_category

_SURVIVAL_TICKS = (0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.01)
_PERCENTILE_TICKS = (5, 25, 50, 75, 95)
_MAX_FEATURE_SCALES = 6
_MAX_STRATA = 4
"""With more strata, the nomogram has no survival scales."""
_AXES_WIDTH_CHARACTERS = 95
_MAX_NAME_LINE_CHARACTERS = 34


@dataclass(frozen=True)
class NomogramScale:
    """One axis of a nomogram. Positions are in points, or in units of the risk score before conversion."""

    name: str
    ticks: dict[str, float]
    """The position of each label."""
    span: tuple[float, float]
    """The positions of the axis' two ends."""


@dataclass(frozen=True)
class Nomogram:
    """The scales of a nomogram, in points. The variable with the largest effect spans 100."""

    variables: list[NomogramScale]
    max_total_points: float
    outcomes: list[NomogramScale]
    """Positioned on the scale of total points."""


def build_nomogram(signature: Signature) -> Nomogram | None:
    """Compute the scales of a signature's nomogram.

    Each feature has its own scale if there are at most six, and each one's contribution depends only on its value
    (without volume adjustment or ComBat). Otherwise the features share one scale: their part of the risk score.

    Returns:
        The nomogram, or None if the signature has no clinical covariate or no term has an effect.
    """
    if not any(term.kind == "covariate" for term in signature.terms):
        return None
    features = [term for term in signature.terms if term.kind == "feature"]
    combine_features = len(features) > _MAX_FEATURE_SCALES or any(
        term.volume_slope or term.batches for term in features
    )
    scales = [_build_categorical_scale(signature, name) for name in signature.categories]
    scales += [
        _build_continuous_scale(term)
        for term in signature.terms
        if term.level is None and not (combine_features and term in features)
    ]
    if combine_features:
        limit = min(2.5 * sum(abs(term.coefficient) for term in features), 5 * signature.reference.risk_sd)
        ticks = {f"{score:g}": score for score in _choose_ticks(-limit, limit)}
        scales.append(NomogramScale("features' part of the risk score", ticks, (-limit, limit)))
    max_score_range = max(scale.span[1] - scale.span[0] for scale in scales)
    if not max_score_range:
        return None

    points_per_score, min_score = 100 / max_score_range, sum(scale.span[0] for scale in scales)
    variables = [_convert_to_points(scale, scale.span[0], points_per_score) for scale in scales]
    max_total_points = sum(scale.span[1] for scale in variables)
    max_score = min_score + max_total_points / points_per_score
    outcomes = []
    for name, all_ticks in _compute_outcome_ticks(signature, min_score, max_score).items():
        ticks = {
            label: score
            for label, score in all_ticks.items()
            if 0 <= (score - min_score) * points_per_score <= max_total_points
        }
        if ticks:
            scale = NomogramScale(name, ticks, (min(ticks.values()), max(ticks.values())))
            outcomes.append(_convert_to_points(scale, min_score, points_per_score))
    return Nomogram(variables, max_total_points, outcomes)


def plot_nomogram(signature: Signature) -> Figure | None:
    """Plot the result of `build_nomogram`, or return None if that is None."""
    if (nomogram := build_nomogram(signature)) is None:
        return None
    max_total = nomogram.max_total_points
    points_scale = NomogramScale("Points", {str(points): points for points in range(0, 101, 10)}, (0, 100))
    total_ticks = {f"{points:g}": points for points in _choose_ticks(0, max_total, 10)}
    total_scale = NomogramScale("Total points", total_ticks, (0, max_total))
    rows = [(scale, 100.0) for scale in (points_scale, *nomogram.variables)]
    rows += [(scale, max_total) for scale in (total_scale, *nomogram.outcomes)]
    figure = create_figure(PAGE_WIDTH_IN, 0.3 + 0.52 * len(rows))
    axes = figure.subplots()
    for row, (scale, width_points) in enumerate(rows):
        colour = BLUE if scale in (points_scale, total_scale) else INK
        omitted_ticks = _draw_scale(axes, scale, row, width_points, colour)
        # An omitted number can be interpolated from its neighbours, but an omitted category must be listed.
        if omitted_ticks and scale.name in signature.categories:
            x = min(scale.span[1] / width_points + 0.06, 0.6)
            text = escape_mathtext("; ".join(f"{label}: {points:.0f} points" for label, points in omitted_ticks))
            axes.text(x, row, text, size=8, va="center", backgroundcolor="white", in_layout=False)
    axes.set_yticks(range(len(rows)), [_format_scale_name(scale.name) for scale, _ in rows])
    axes.set(xticks=[], xlim=(-0.08, 1.05), ylim=(len(rows) - 0.5, -0.5), frame_on=False)
    axes.tick_params(length=0)
    return figure


def _draw_scale(
    axes: Axes, scale: NomogramScale, row: int, width_points: float, colour: str
) -> list[tuple[str, float]]:
    """Draw a scale with each label above it or else below it, and return the ticks that fit on neither side."""
    axes.plot(np.divide(scale.span, width_points), [row, row], color=colour, linewidth=1)
    occupied_until, omitted_ticks = {-1: -1.0, 1: -1.0}, []  # by side: -1 is above, and 1 below
    for label, points in sorted(scale.ticks.items(), key=lambda tick: tick[1]):
        x, half_width = points / width_points, (len(label) + 1.5) / 2 / _AXES_WIDTH_CHARACTERS
        side = next((side for side, end in occupied_until.items() if x - half_width >= end), None)
        if side is None:
            omitted_ticks.append((label, points))
            continue
        occupied_until[side] = x + half_width
        axes.plot([x, x], [row, row + 0.1 * side], color=colour, linewidth=1)
        axes.text(x, row + 0.25 * side, escape_mathtext(label), color=colour, size=8, ha="center", va="center")
    return omitted_ticks


def _format_scale_name(name: str) -> str:
    if len(name) > _MAX_NAME_LINE_CHARACTERS:
        name = name.replace("_", "\n", 1) if "_" in name else fill(name, _MAX_NAME_LINE_CHARACTERS)
    return escape_mathtext(name)


def _compute_term_score(term: Term, values: np.ndarray) -> np.ndarray:
    """Compute a term's contribution to the risk score at each of `values`."""
    return term.coefficient * (term.apply_transform(values) - term.centre) / term.scale


def _build_continuous_scale(term: Term) -> NomogramScale:
    """Build a scale over the term's training range, labelled in its original units."""
    low, high = term.training_range
    values = _choose_ticks(low, high)
    if term.transform == "log" and high > 10 * low:
        values = np.array(LogLocator(subs=(1, 3) if high < 1e5 * low else (1,), numticks=12).tick_values(low, high))
        values = values[(values >= low) & (values <= high)]
    elif term.kind == "covariate" and low % 1 == high % 1 == 0:
        values = values[values % 1 == 0] if high - low > 6 else np.arange(low, high + 1)
    labels = [f"{value:,.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:g}" for value in values]
    ticks = dict(zip(labels, _compute_term_score(term, values).tolist(), strict=True))
    end_scores = _compute_term_score(term, np.array([low, high]))
    name = "3D volume (mm\N{SUPERSCRIPT THREE})" if term.kind == "volume" else term.name
    return NomogramScale(name, ticks, (end_scores.min(), end_scores.max()))


def _build_categorical_scale(signature: Signature, name: str) -> NomogramScale:
    """Build a scale with a tick for each level of the covariate `name`."""
    terms = [term for term in signature.terms if term.name == name]
    ticks = {
        format_category(level): float(
            sum(_compute_term_score(term, np.array(float(term.level == level))) for term in terms)
        )
        for level in signature.categories[name]
    }
    return NomogramScale(name, ticks, (min(ticks.values()), max(ticks.values())))


def _compute_outcome_ticks(signature: Signature, min_score: float, max_score: float) -> dict[str, dict[str, float]]:
    """Compute the risk score at each label of each outcome scale. Survival scales require a baseline hazard."""
    percentile_scores = compute_percentile_scores(signature, _PERCENTILE_TICKS)
    outcomes = {
        "Risk score": {f"{score:g}": score for score in _choose_ticks(min_score, max_score, 10)},
        "Risk percentile": dict(zip(map(str, _PERCENTILE_TICKS), percentile_scores, strict=True)),
    }
    strata = [name for name in signature.baselines if name] or list(signature.baselines)
    if len(strata) > _MAX_STRATA:
        return outcomes
    for stratum in strata:
        baseline = signature.baselines[stratum]
        for year in REPORTED_YEARS:
            hazard = baseline.cumulative_hazard[int(np.searchsorted(baseline.years, year + 1e-6)) - 1]
            if year <= baseline.years[-1] + 1e-6 and hazard > 0 and baseline.slope:
                name = f"{year}-year {signature.endpoint.label}" + (f", {stratum}" if stratum else "")
                outcomes[name] = {
                    f"{survival:.0%}": np.log(-np.log(survival) / hazard) / baseline.slope
                    for survival in _SURVIVAL_TICKS
                }
    return outcomes


def _convert_to_points(scale: NomogramScale, origin_score: float, points_per_score: float) -> NomogramScale:
    """Convert a scale from units of the risk score to points, with 0 points at `origin_score`."""
    low, high = ((score - origin_score) * points_per_score for score in scale.span)
    ticks = {label: (score - origin_score) * points_per_score for label, score in scale.ticks.items()}
    return NomogramScale(scale.name, ticks, (low, high))


def _choose_ticks(low: float, high: float, max_interval_count: int = 6) -> np.ndarray:
    """Choose evenly spaced round numbers in [low, high]."""
    locator = MaxNLocator(max_interval_count, steps=[1, 2, 5, 10])
    values = np.array([float(f"{value:.10g}") for value in locator.tick_values(low, high)])
    return values[(values >= low) & (values <= high)]
