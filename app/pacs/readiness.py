"""Decides which outlines of a study are ready to run. Pure functions: no disk, network or clock access."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from reliomics.app.pacs.associations import IdleState
from reliomics.app.pacs.instances import ImageInstance, OutlineInstance

MARGIN_MM = 20.0
"""Slices farther than this from an outline are assumed not to affect its features."""


@dataclass(frozen=True)
class RunCoverage:
    """How much of its series an outline was run with. Used to detect a study that is received again unchanged."""

    image_count: int
    resolved_reference_count: int
    is_final: bool
    """No additional slice could change the result."""
    is_reported: bool = True
    """False if the run failed."""


@dataclass(frozen=True)
class OutlineCase:
    """An outline and the images of its series that are in the spool."""

    outline: OutlineInstance
    images: tuple[ImageInstance, ...]

    @property
    def resolved_reference_count(self) -> int:
        """The number of referenced images that are present."""
        return len({image.uid for image in self.images}.intersection(self.outline.references.images))

    @property
    def missing_reference_count(self) -> int:
        """The number of referenced images that are absent."""
        return len(self.outline.references.images) - self.resolved_reference_count

    @property
    def is_complete(self) -> bool:
        """Whether the references show that every slice that affects the result is present.

        Many outlines reference only the slices that they intersect. Those may all be present while the adjacent
        slices, which the filters and the sampler read, are not. If there are more images than references, the series
        must therefore also extend without a gap for `MARGIN_MM` on both sides.
        """
        if not self.resolved_reference_count or self.missing_reference_count:
            return False
        return len(self.images) == self.resolved_reference_count or self._has_contiguous_margin()

    def compute_coverage(self, *, is_reported: bool) -> RunCoverage:
        """Return the coverage to record for a run of this case that succeeded (`is_reported`) or failed."""
        # MR is normalised and bias-corrected over the whole volume, so every slice affects the result.
        is_local = all(image.modality != "MR" for image in self.images)
        is_final = is_reported and is_local and not self.missing_reference_count and self._has_contiguous_margin()
        return RunCoverage(len(self.images), self.resolved_reference_count, is_final, is_reported)

    def _has_contiguous_margin(self) -> bool:
        referenced_uids = set(self.outline.references.images)
        slices = [image for image in self.images if image.position_mm is not None]
        referenced_mm = np.array([image.position_mm for image in slices if image.uid in referenced_uids], float)
        positions_mm = np.unique(np.array([image.position_mm for image in slices], float).round(2))
        if not referenced_mm.size or positions_mm.size < 3:
            return False
        spacings_mm = np.diff(positions_mm)
        margin_mm = min(referenced_mm.min() - positions_mm[0], positions_mm[-1] - referenced_mm.max())
        return bool(spacings_mm.max() < 1.5 * spacings_mm.min() and margin_mm >= MARGIN_MM)


@dataclass
class StudyPlan:
    """The outlines of a study, grouped by their next step. An outline that failed and is unchanged is in no group."""

    ready: list[OutlineCase] = field(default_factory=list)
    to_retrieve: list[OutlineCase] = field(default_factory=list)
    waiting: list[OutlineCase] = field(default_factory=list)
    """Neither ready nor run before. A superset of `to_retrieve`."""
    unchanged: list[OutlineCase] = field(default_factory=list)
    """Already reported, with no new image that could change the result."""


def match_outline_images(outline: OutlineInstance, images: Sequence[ImageInstance]) -> OutlineCase:
    """Select the images of every series that `outline` references, by series UID or by instance UID.

    An outline that references no series is matched by its frame of reference.
    """
    references = outline.references
    referenced_uids = set(references.images)
    series_uids = {
        image.series for image in images if image.series in references.series or image.uid in referenced_uids
    }
    if not series_uids and not references.series:
        series_uids = {image.series for image in images if image.frame_of_reference in references.frames_of_reference}
    return OutlineCase(outline, tuple(image for image in images if image.series in series_uids))


def plan_study(
    outlines: Sequence[OutlineInstance],
    images: Sequence[ImageInstance],
    previous_runs: Mapping[str, RunCoverage],
    idle_state: IdleState,
    retrieved_digests: Collection[str] | None,
) -> StudyPlan:
    """Group the outlines of a study by their next step.

    Args:
        outlines: The study's outlines in the spool.
        images: The study's images in the spool.
        previous_runs: The coverage of each outline that was run before, by outline digest.
        idle_state: How long the study has received no instance.
        retrieved_digests: The digests of the outlines whose retrieval has completed, or None if no source PACS is
            configured.
    """
    plan = StudyPlan()
    for outline in outlines:
        case = match_outline_images(outline, images)
        if (coverage := previous_runs.get(outline.digest)) and not _has_new_images(case, coverage):
            if coverage.is_reported:
                plan.unchanged.append(case)
        elif _is_ready(case, idle_state, retrieved_digests):
            plan.ready.append(case)
        else:
            plan.waiting.append(case)
            if (
                idle_state is not IdleState.ACTIVE
                and retrieved_digests is not None
                and (outline.digest not in retrieved_digests or not case.images)
            ):
                plan.to_retrieve.append(case)
    return plan


def _has_new_images(case: OutlineCase, coverage: RunCoverage) -> bool:
    return (
        not coverage.is_final
        and len(case.images) > coverage.image_count
        and case.resolved_reference_count >= coverage.resolved_reference_count
    )


def _is_ready(case: OutlineCase, idle_state: IdleState, retrieved_digests: Collection[str] | None) -> bool:
    if idle_state is IdleState.ACTIVE or not case.images:
        return False
    if case.is_complete:
        return True
    if retrieved_digests is not None and case.outline.digest in retrieved_digests:
        # If only some references are resolved, the PACS itself may still be receiving the series.
        return idle_state is IdleState.QUIET or not (case.resolved_reference_count and case.missing_reference_count)
    # An unreachable source PACS blocks only the cases that are known to lack slices.
    return idle_state is IdleState.QUIET and (retrieved_digests is None or not case.missing_reference_count)
