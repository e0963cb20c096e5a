"""Find each sequence of a profile in a DICOM study, and pair the outlines of one lesion. Only headers are read."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from reliomics.imaging.dicom.series import ImageSeries, format_series_list
from reliomics.imaging.inventory import Inventory, RoiReference
from reliomics.imaging.roi_names import normalise_name
from reliomics.profiles.profile import ProfileSettings
from reliomics.profiles.selection_rules import SelectionRule


@dataclass(frozen=True, kw_only=True)
class SequenceReference(RoiReference):
    """A lesion's outline on the first sequence that has one, with the sources of its other sequences.

    Attributes:
        sequence: The sequence of this outline, or "" if its series is not exactly one of the profile's.
        sources: By sequence, the lesion's outline there; or the series, if it takes this outline.
        problems: By sequence, the reason why it is missing or ambiguous.
    """

    sequence: str
    sources: Mapping[str, RoiReference | ImageSeries] = field(default_factory=dict, repr=False, compare=False)
    problems: Mapping[str, str] = field(default_factory=dict, compare=False)


def match_sequences(inventory: Inventory, settings: ProfileSettings, series_uids: Collection[str]) -> Inventory:
    """Return `inventory` with one `SequenceReference` per lesion in place of its outlines on each sequence.

    Args:
        inventory: The outlines and series of the input.
        settings: Settings that have `sequences`.
        series_uids: The series that the user selected. Empty selects all.
    """
    rules = {name: settings.selection_rules[name] for name in settings.sequences}
    series_by_study = defaultdict(list)
    for series in inventory.series:
        if not series_uids or series.uid in series_uids:
            series_by_study[series.patient_id, series.study_uid].append(series)

    def match_outlines(outlines: Sequence[RoiReference]) -> tuple[RoiReference, ...]:
        outlines_by_study = defaultdict(list)
        for outline in outlines:
            if outline.match:
                outlines_by_study[outline.match.series.patient_id, outline.study_uid].append(outline)
        references = [outline for outline in outlines if not outline.match]
        for key, study_outlines in outlines_by_study.items():
            references += _StudyMatcher(rules, series_by_study[key], study_outlines).match_lesions()
        return tuple(sorted(references, key=lambda reference: (reference.patient_id, reference.series_uid)))

    outlines, unselected_tumours = match_outlines(inventory.outlines), match_outlines(inventory.unselected_tumours)
    return replace(inventory, outlines=outlines, unselected_tumours=unselected_tumours)


class _StudyMatcher:
    """Assigns the series and the outlines of one DICOM study to sequences."""

    def __init__(
        self, rules: Mapping[str, SelectionRule], series: Sequence[ImageSeries], outlines: Sequence[RoiReference]
    ) -> None:
        self._rules, self._outlines = rules, outlines
        self._series = {candidate.uid: candidate for candidate in series}
        self._sequences_by_uid = {
            uid: [name for name, rule in rules.items() if rule.matches(candidate.header)]
            for uid, candidate in self._series.items()
        }

    def match_lesions(self) -> list[RoiReference]:
        """Return a reference per lesion, and one for each outline on a series that is not one of the sequences."""
        references: list[RoiReference] = []
        paired_ids: set[str] = set()
        for sequence in self._rules:
            for outline in self._list_outlines(sequence):
                if outline.lesion_id not in paired_ids:
                    references.append(reference := self._match_lesion(outline, sequence))
                    paired_ids.update(
                        source.lesion_id for source in reference.sources.values() if isinstance(source, RoiReference)
                    )
        for outline in self._outlines:
            if len(names := self._sequences_by_uid[outline.series_uid]) != 1:
                result = f"both {' and '.join(names)}" if names else f"none of {', '.join(self._rules)}"
                description = self._series[outline.series_uid].description
                problem = f"the series {description} matches {result} under the profile's selection_rules"
                references.append(_extend_reference(outline, sequence="", problems={"": problem}))
        return references

    def _list_outlines(self, sequence: str) -> list[RoiReference]:
        return [outline for outline in self._outlines if self._sequences_by_uid[outline.series_uid] == [sequence]]

    def _match_lesion(self, outline: RoiReference, own_sequence: str) -> SequenceReference:
        results = {name: self._find_source(outline, own_sequence, name) for name in self._rules}
        problems = {name: result for name, result in results.items() if isinstance(result, str)}
        sources = {
            name: result for name, result in results.items() if not isinstance(result, str) and name != own_sequence
        }
        return _extend_reference(outline, sequence=own_sequence, sources=sources, problems=problems)

    def _find_source(self, outline: RoiReference, own_sequence: str, sequence: str) -> RoiReference | ImageSeries | str:
        """Return the source of `sequence` for the lesion of `outline`, or the reason why there is none."""
        outlines = self._list_outlines(sequence)
        if len(outlined_uids := sorted({other.series_uid for other in outlines})) > 1:
            return self._describe_ambiguity(sequence, outlined_uids)
        if sequence == own_sequence:
            return outline
        if outlines:
            return self._pair_outline(outline, own_sequence, sequence)
        if not (uids := [uid for uid, names in self._sequences_by_uid.items() if names == [sequence]]):
            listing = format_series_list(list(self._series.values()))
            return f"the sequence {sequence} is missing: its rule in the profile matches none of {listing}"
        if not self._rules[sequence].shares_outline:
            return f"the sequence {sequence} has no outline, and the model needs one that was drawn on it"
        frame_uid = self._series[outline.series_uid].frame_of_reference_uid
        if not (uids := [uid for uid in uids if frame_uid and self._series[uid].frame_of_reference_uid == frame_uid]):
            return f"the sequence {sequence} has no outline, and is not in the frame of reference of {own_sequence}"
        return self._series[uids[0]] if len(uids) == 1 else self._describe_ambiguity(sequence, uids)

    def _pair_outline(self, outline: RoiReference, own_sequence: str, sequence: str) -> RoiReference | str:
        """Pair outlines by name or, if each sequence has only one name, whatever the names."""
        candidates = self._list_outlines(sequence)
        name_counts = [
            len({normalise_name(other.roi) for other in self._list_outlines(name)}) for name in (own_sequence, sequence)
        ]
        if name_counts != [1, 1]:
            candidates = [other for other in candidates if normalise_name(other.roi) == normalise_name(outline.roi)]
        candidates = [other for other in candidates if other.roi_source == outline.roi_source] or candidates
        if len(candidates) == 1:
            return candidates[0]
        return f"the sequence {sequence} has {len(candidates) or 'no'} outlines named {outline.roi}, not one"

    def _describe_ambiguity(self, sequence: str, uids: Sequence[str]) -> str:
        listing = format_series_list([self._series[uid] for uid in uids])
        return (
            f"the sequence {sequence} is ambiguous: its rule matches {listing}; "
            "select one series per sequence with --series, or narrow the profile's selection_rules"
        )


def _extend_reference(outline: RoiReference, **attributes: Any) -> SequenceReference:
    values = {attribute.name: getattr(outline, attribute.name) for attribute in fields(outline)}
    return SequenceReference(**values | attributes)
