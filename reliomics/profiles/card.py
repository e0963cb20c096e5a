"""Generates a profile's model card from the profile itself, so that the two cannot disagree."""

import re
from dataclasses import replace
from pathlib import Path

from reliomics.predictors.classifier import Classifier
from reliomics.predictors.endpoint import COMPETING_RISKS_NOTE
from reliomics.predictors.hazard_ratios import HazardRatioRow, tabulate_hazard_ratios
from reliomics.predictors.signature import Signature
from reliomics.preprocessing.steps import PreprocessingStep
from reliomics.profiles.icc_tables import VOLUME_CORRELATION_THRESHOLD
from reliomics.profiles.profile import Profile, ProfileSettings

_DISCLAIMER = "For research use only. Not for diagnosis or treatment decisions."


def add_model_card(profile: Profile, whitelist_source: str = "") -> Profile:
    """Return `profile` with its card, in Markdown.

    Args:
        profile: The profile to describe.
        whitelist_source: A sentence on the origin of the ICCs. A signature's own `whitelist_source` takes precedence.
    """
    settings, signature = profile.settings, profile.signature
    lines = [
        f"# {escape_markdown(settings.name)}",
        "",
        f"{escape_markdown(settings.description).rstrip('.')}. {_DISCLAIMER}".lstrip(". "),
        "",
    ]
    if profile.model:
        lines += [f"**{escape_markdown(profile.model.verdict)}**", ""]
    lines += ["## Measurement", "", *_format_measurement_section(settings), "## Reliable features", ""]
    if (table := profile.reliability) is None:
        lines += ["There is no whitelist: reports give each feature's spread, and call none reliable.", ""]
    else:
        reliable = table[table["reliable"]]
        sentence = f"{len(reliable)} of the {len(table)} features are on the whitelist in `reliability.csv`."
        if "volume_correlation" in table:
            count = (reliable["volume_correlation"].abs() > VOLUME_CORRELATION_THRESHOLD).sum()
            sentence += (
                f" {count} of them correlate with volume (Spearman correlation above {VOLUME_CORRELATION_THRESHOLD:g})."
            )
        lines += [
            f"{sentence} {escape_markdown(signature.whitelist_source if signature else whitelist_source)}".strip(),
            "",
        ]
    if signature:
        lines += _format_signature_section(signature)
    elif profile.classifier:
        lines += _format_classifier_section(profile.classifier)
    else:
        lines += ["## Signature", "", "None: this profile does not estimate a risk."]
    return replace(profile, card="\n".join(lines).rstrip() + "\n")


def _format_measurement_section(settings: ProfileSettings) -> list[str]:
    lines = []
    if settings.imported:
        lines += [
            f"The {len(settings.imported.names)} features were imported from a table. `reliomics validate` applies the "
            "profile to a table of the same features. `reliomics run` cannot compute them, and refuses the profile.",
            "",
        ]
    elif settings.sequences:
        for name, sequence_settings in settings.sequences.items():
            lines += [f"### {escape_markdown(name)}", "", *_format_measurement_section(sequence_settings)]
    else:
        steps = [_describe_step(step) for step in settings.preprocessing]
        region = "the slice with the largest area" if settings.region == "largest-slice" else "the whole volume"
        lines += [
            f"- For: {escape_markdown(settings.anatomy or 'any anatomy')} on {settings.modality or 'any modality'}",
            f"- Preprocessing: {'; '.join(steps) or 'none'}",
            f"- Region: {region}",
            f"- Outline sampler: {escape_markdown(Path(settings.sampler).name)}",
            "",
        ]
    if settings.deltas:
        lines += [
            f"Delta features are changes from the baseline to: {escape_markdown(', '.join(settings.deltas))}.",
            "",
        ]
    return lines


def _format_score_features(signature: Signature) -> list[str]:
    if not (score := signature.feature_score):
        return []
    rows = zip(score.key_feature_names, score.importances, strict=False)
    return [
        f"The radiomic score reads {len(score.feature_names)} features. These are the most important:",
        "",
        "| feature | importance |",
        "|---|---|",
        *(f"| {escape_markdown(name)} | {importance:.1%} |" for name, importance in rows),
        "",
    ]


def _format_signature_section(signature: Signature) -> list[str]:
    reference, endpoint = signature.reference, signature.endpoint
    contrast_note = ", unless stated" * any(term.kind == "covariate" for term in signature.terms)
    has_errors = any(map(any, signature.covariance))  # A published signature has coefficients only.
    lines = [
        "## Signature",
        "",
        f"{'Fitted on' if has_errors else 'The reference cohort is'} "
        f"{escape_markdown(reference.name)}: {reference.n} patients, {reference.events} events. "
        f"{escape_markdown(reference.description)}".strip(),
        "",
        escape_markdown(signature.method),
        "",
        f"| term | hazard ratio per SD{contrast_note} | training range |",
        "|---|---|---|",
        *(_format_hazard_ratio_row(row, has_errors) for row in tabulate_hazard_ratios(signature)),
        "",
        "| cohort | evaluation | patients | events | C-index | volume alone | difference |",
        "|---|---|---|---|---|---|---|",
        *(
            f"| {escape_markdown(evaluation.cohort)} | {evaluation.kind} | {evaluation.n} | {evaluation.events} | "
            f"{evaluation.c_index} | {evaluation.c_index_volume or 'no volume'} | "
            f"{format(evaluation.gain_over_volume, '+.3f') if evaluation.gain_over_volume else ''} |"
            for evaluation in signature.evaluations
        ),
        "",
        "Intervals are 95%."
        + " Those of the hazard ratios allow for selection and shrinkage." * bool(signature.residual_sd),
        "",
        *_format_score_features(signature),
        "## Intended use and limitations",
        "",
    ]
    if endpoint.name:
        lines.append(f"- The endpoint is {escape_markdown(endpoint.name)}.")
    if signature.baselines:
        lines.append(
            f"- Predicted probabilities apply to the population of {escape_markdown(signature.baseline_cohort)}."
        )
    else:
        lines.append(
            "- It ranks patients and gives no survival probabilities, which do not transfer between sites. "
            "`reliomics validate --recalibrate` adds a site's own baseline hazard."
        )
    if signature.baselines and signature.strata_column:
        column, strata = signature.strata_column, ", ".join(filter(None, signature.baselines))
        lines.append(
            f"- The baseline hazard depends on {escape_markdown(column)} ({escape_markdown(strata)}): "
            "give it to `reliomics run` with `--covariate`."
        )
    if signature.endpoint.horizon_years:
        lines.append(f"- It predicts the event within {signature.endpoint.horizon_years:g} years.")
    if signature.endpoint.competing_values:
        lines.append(f"- {COMPETING_RISKS_NOTE}")
    if signature.covariate_names:
        lines.append(
            f"- `reliomics run` needs `--covariate` for: {escape_markdown(', '.join(signature.covariate_names))}."
        )
    lines.append("- The risk is not estimated for a lesion far outside the training range.")
    return [*lines, "", "## Licence and credit", "", escape_markdown(signature.licence)] if signature.licence else lines


def _format_hazard_ratio_row(row: HazardRatioRow, has_errors: bool) -> str:
    ratio = f"{row.ratio if has_errors else row.ratio.value:.2f}" if row.ratio else "1 (reference)"
    limits = row.term.training_range if row.term and row.term.level is None else ()
    return f"| {escape_markdown(row.label)} | {ratio} | {' to '.join(f'{limit:,.6g}' for limit in limits)} |"


def _format_classifier_section(classifier: Classifier) -> list[str]:
    reference, names = classifier.reference, classifier.class_names
    sizes = ", ".join(f"{name} ({size})" for name, size in zip(names, reference.class_sizes, strict=True))
    lines = [
        "## Classifier",
        "",
        escape_markdown(
            f"It predicts {classifier.labelling.column}, and was fitted on {reference.n} patients of {reference.name}. "
            f"The classes, with their numbers of lesions, are {sizes}."
        ),
        "",
        escape_markdown(classifier.method),
        "",
        "| cohort | kind | lesions | AUROC | volume alone | gain over volume |",
        "|---|---|---|---|---|---|",
        *(
            f"| {escape_markdown(evaluation.cohort)} | {evaluation.kind} | {evaluation.n} | {evaluation.auroc} | "
            f"{evaluation.auroc_volume or 'no volume'} | "
            f"{format(evaluation.gain_over_volume, '+.3f') if evaluation.gain_over_volume else ''} |"
            for evaluation in classifier.evaluations
        ),
        "",
        "Intervals are 95%, from a bootstrap of patients.",
        "",
        "## Intended use and limitations",
        "",
        f"- Its probabilities hold at the prevalence of {escape_markdown(classifier.calibration_cohort)}, for lesions "
        "of these classes only. `reliomics validate --recalibrate` adapts them to another site.",
        "- No class is predicted for a lesion far outside the training range.",
    ]
    if len(names) == 2:
        threshold = classifier.calibration.thresholds[1]
        lines.append(f"- The predicted class is {escape_markdown(names[1])} above a probability of {threshold:.1%}.")
    if classifier.covariate_names:
        lines.append(f"- It needs the covariates {escape_markdown(', '.join(classifier.covariate_names))}.")
    if classifier.strata_column:
        column, sites = classifier.strata_column, ", ".join(classifier.stratum_names)
        lines.append(f"- Features are centred by {escape_markdown(f'{column} ({sites})')}: give it as a covariate.")
    return lines


def _describe_step(step: PreprocessingStep) -> str:
    values = step.model_dump(mode="json", exclude_defaults=True)
    details = ", ".join(f"{key}: {value}" for key, value in values.items())
    return f"`{step.model_dump()['step']}`" + (f" ({details})" if details else "")


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with Markdown's special characters escaped. Underscores inside words are safe."""
    return re.sub(r"[\\`*<\[\]|]", lambda match: f"\\{match[0]}", " ".join(text.split()))
