"""Readiness for a profile with several sequences, whose outlines must run together with all images of their study."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from reliomics.app.pacs.associations import IdleState
from reliomics.app.pacs.instances import ImageInstance, OutlineInstance
from reliomics.app.pacs.readiness import OutlineCase, RunCoverage, StudyPlan, match_outline_images
from reliomics.app.pacs.settings import ServiceSettings


@dataclass(frozen=True)
class WholeStudyCase(OutlineCase):
    """An outline with every image of its study."""

    def compute_coverage(self, *, is_reported: bool) -> RunCoverage:
        """Return a coverage that is never final, since another series may arrive."""
        return replace(super().compute_coverage(is_reported=is_reported), is_final=False)


def needs_whole_study(settings: ServiceSettings) -> bool:
    """Return whether the service's profile has several sequences."""
    if settings.profile is None and settings.models is None:
        return False
    from reliomics.pipeline.assessment import AssessmentOptions

    profile = AssessmentOptions(profile=settings.profile, models=settings.models).requested_profile
    return bool(profile and profile.settings.sequences)


def plan_whole_study(
    outlines: Sequence[OutlineInstance],
    images: Sequence[ImageInstance],
    previous_runs: Mapping[str, RunCoverage],
    idle_state: IdleState,
    retrieved_digests: Collection[str] | None,
) -> StudyPlan:
    """Plan a study as a whole. The arguments are those of `plan_study`.

    Once the study is quiet, and retrieved if there is a source PACS, any new outline or image makes all its outlines
    ready. No outline is `unchanged`, so the instances stay in the spool for a sequence that arrives later.
    """
    plan, cases, has_changed = StudyPlan(), [], False
    for outline in outlines:
        series_case, coverage = match_outline_images(outline, images), previous_runs.get(outline.digest)
        is_unretrieved = retrieved_digests is not None and (
            outline.digest not in retrieved_digests or not series_case.images
        )
        if coverage is None:
            plan.waiting.append(series_case)
            if is_unretrieved and idle_state is not IdleState.ACTIVE:
                plan.to_retrieve.append(series_case)
        if series_case.images:
            cases.append(WholeStudyCase(outline, tuple(images)))
            has_changed |= len(images) > coverage.image_count if coverage else not is_unretrieved
    if has_changed and idle_state is IdleState.QUIET:
        plan.ready.extend(cases)
        plan.waiting = [case for case in plan.waiting if not case.images]
    return plan
