"""A profile: a directory of plain data that defines how to measure a lesion and, optionally, how to score it."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from operator import not_
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar

import pandas as pd
import yaml
from pydantic import Field, ValidationInfo, field_validator, model_validator

from reliomics.core.errors import InputError
from reliomics.core.output import stage_output_directory
from reliomics.core.settings import Settings, VersionedSettings, read_json, read_yaml
from reliomics.features import FeatureSettings
from reliomics.features.deep.settings import DeepFeatureSettings, complete_settings, locate_model
from reliomics.features.subregions import (
    MAX_SLAB_RING_MM,
    Subregion,
    check_subregions,
    get_max_ring_distance_mm,
    list_subregion_feature_names,
)
from reliomics.imaging.modality import parse_modality
from reliomics.predictors.classifier import Classifier
from reliomics.predictors.signature import Signature
from reliomics.preprocessing.resampling import Resample
from reliomics.preprocessing.steps import AnyStep, Clip
from reliomics.profiles.feature_names import format_delta_feature, format_sequence_feature, normalise_image_label
from reliomics.profiles.icc_tables import read_iccs_and_whitelist
from reliomics.profiles.selection_rules import SelectionRule
from reliomics.sampling import list_sampler_files

ModelT = TypeVar("ModelT", Signature, Classifier)

PROFILE_OUTPUT_KIND = "a profile"
SHIPPED_PROFILES_DIRECTORY = Path(__file__).parents[1] / "models" / "profiles"
MEASUREMENT_KEYS = (
    "preprocessing",
    "region",
    "features",
    "subregions",
    "deep_features",
    "keep_quantitative_values",
    "keep_file_axes",
    "sequences",
)
"""The settings that decide the features of an outline."""
_RELIABILITY_COLUMNS = (
    "icc_low",
    "icc_high",
    "icc_volume_adjusted",
    "volume_correlation",
    "icc_shift",
    "icc_lowest_sampler",
    "icc_in_study",
)


class ImportedFeatures(Settings):
    """The columns that `reliomics import` took from a table. Other software computed them."""

    names: tuple[str, ...] = Field(min_length=1)
    sequences: tuple[str, ...] = ()
    """The values of the table's column 'sequence', each of which has every one of `names`."""
    volume_column: str | None = None

    @property
    def feature_names(self) -> list[str]:
        """`names`, with the prefix "table_" where one collides with another column of a study."""
        reserved_names = ("lesion_id", "kind", "outline", "volume_mm3", "size", "timepoint")
        return [f"table_{name}" if name in reserved_names else name for name in self.names]


class ProfileSettings(VersionedSettings):
    """The content of profile.yaml: every setting that determines a feature's value.

    Format 2 adds `sequences`, `selection_rules`, `deltas` and `imported`. Settings without them stay in format 1.
    """

    LATEST_FORMAT: ClassVar[int] = 2
    name: str
    description: str = ""
    modality: Literal["CT", "MR", "PT"] | None = None
    """None for settings that are tied to no modality."""
    anatomy: str | None = None
    preprocessing: tuple[AnyStep, ...] = ()
    region: Literal["largest-slice", "volume"] = "volume"
    sampler: str = "geometric"
    features: dict[str, Any]
    """As in a pyradiomics parameter file."""
    subregions: dict[str, Subregion] = Field(default_factory=dict)
    """Rings and habitats, by the name that starts their features."""
    deep_features: DeepFeatureSettings | None = Field(None, exclude_if=not_)
    """A pretrained encoder whose embedding of the lesion is one more feature family."""
    keep_quantitative_values: bool = Field(False, exclude_if=not_)
    """Whether a parametric MR map, such as an ADC map, is exempt from `normalize` and `voxelArrayShift`."""
    keep_file_axes: bool = Field(False, exclude_if=not_)
    """Whether a volume file is measured in its own axis order, as pyradiomics does, and not in LPS."""
    sequences: dict[str, "ProfileSettings"] = Field(default_factory=dict, exclude_if=not_)
    """For several images of a lesion, the settings of each, by the name that starts its features. They replace the
    measurement settings above. The first sequence gives the lesion's volume."""
    selection_rules: dict[str, SelectionRule] = Field(default_factory=dict, exclude_if=not_)
    """By sequence, how to find its series in a DICOM study."""
    deltas: tuple[str, ...] = Field((), exclude_if=not_)
    """The later time points for which every feature's change from the baseline is a feature too."""
    imported: ImportedFeatures | None = Field(None, exclude_if=not_)
    """Set if the features come from a table, in which case no image can be measured."""

    @field_validator("modality", mode="before")
    @classmethod
    def _normalise_modality(cls, value: Any) -> Any:
        return parse_modality(value) if isinstance(value, str) else value

    @field_validator("anatomy")
    @classmethod
    def _normalise_anatomy(cls, anatomy: str | None) -> str | None:
        """Map "lungs" and "left lung" to "lung", the only anatomy that is checked against the image."""
        return "lung" if anatomy and "lung" in anatomy else anatomy

    @field_validator("anatomy", "region", mode="before")
    @classmethod
    def _normalise_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @field_validator("features")
    @classmethod
    def _validate_features(cls, params: dict[str, Any]) -> dict[str, Any]:
        FeatureSettings.load(params)
        return params

    @field_validator("deep_features", mode="before")
    @classmethod
    def _complete_deep_features(cls, values: Any, info: ValidationInfo) -> Any:
        return complete_settings(values, _is_hounsfield(info.data.get("modality"), info.data.get("preprocessing", ())))

    @model_validator(mode="after")
    def _validate_subregions(self) -> Self:
        check_subregions(self.subregions, self.preprocessing)
        return self

    @model_validator(mode="after")
    def _validate_sequences(self) -> Self:
        if invalid_names := [name for name in self.sequences if not name or name != normalise_image_label(name)]:
            raise ValueError(f"sequences: a name may have only letters, digits, + and -, got {invalid_names[0]!r}")
        if self.selection_rules.keys() != self.sequences.keys():
            raise ValueError(f"selection_rules must have one rule for each of sequences: {', '.join(self.sequences)}")
        return self

    def find_differing_keys(self, other: Self) -> list[str]:
        """Return the `MEASUREMENT_KEYS` whose values differ in `other`, or "imported" if only one is imported."""
        if (self.imported is None) != (other.imported is None):
            return ["imported"]
        if list(self.sequences) != list(other.sequences):
            return ["sequences"]
        keys = [key for key in MEASUREMENT_KEYS if key != "sequences" and getattr(self, key) != getattr(other, key)]
        for name, settings in self.sequences.items():
            keys += [f"sequences.{name}.{key}" for key in settings.find_differing_keys(other.sequences[name])]
        return keys

    def get_feature_params(self, is_quantitative: bool) -> dict[str, Any]:
        """Return `features` as they apply to a lesion with the given `Lesion.is_quantitative`."""
        if not (is_quantitative and self.keep_quantitative_values):
            return self.features
        setting = (self.features.get("setting") or {}) | {"normalize": False, "voxelArrayShift": 0}
        return self.features | {"setting": setting}

    def with_sampler(self, sampler: str) -> Self:
        """Return a copy in which every sequence uses `sampler`."""
        sequences = {name: settings.with_sampler(sampler) for name, settings in self.sequences.items()}
        return self.model_copy(update={"sampler": sampler, "sequences": sequences})

    def with_deep_features(self, model: str) -> Self:
        """Return a copy in which every sequence has the deep features of `model`, a name or a directory.

        Settings that already have deep features keep their digest, so `model` then only relocates the same encoder.
        The code of a MONAI bundle is run only for settings that come from this method, never for those of a file.
        """
        if self.sequences:
            sequences = {name: settings.with_deep_features(model) for name, settings in self.sequences.items()}
            return self.model_copy(update={"sequences": sequences})
        values = (self.deep_features.model_dump() if self.deep_features else {}) | {"model": locate_model(model)}
        values = complete_settings(values, _is_hounsfield(self.modality, self.preprocessing), allow_code=True)
        deep_features = DeepFeatureSettings.parse(values, "--deep-features").with_code_allowed()
        return self.model_copy(update={"deep_features": deep_features, "format_version": max(self.format_version, 2)})

    def require_measurable(self) -> None:
        """Raise `InputError` if the features were imported, so that these settings cannot compute them."""
        if self.imported:
            raise InputError(
                f"the profile {self.name} was trained on imported features, which other software computed with "
                "unknown settings, so it cannot be applied to images: compute the same features for the new patients "
                "and pass their table to `reliomics validate`, or train on a study from `reliomics extract`"
            )

    def list_feature_names(self) -> list[str]:
        """Return the column names of a measurement, in order."""
        if self.imported:
            names = [
                format_sequence_feature(sequence, name)
                for sequence in self.imported.sequences or ("",)
                for name in self.imported.feature_names
            ]
        elif self.sequences:
            names = [
                format_sequence_feature(sequence, name)
                for sequence, settings in self.sequences.items()
                for name in settings.list_feature_names()
            ]
        else:
            names = FeatureSettings.load(self.features).list_feature_names()
            names = names + list_subregion_feature_names(self.subregions, names)
            names += self.deep_features.list_feature_names() if self.deep_features else []
        return names + [format_delta_feature(timepoint, name) for timepoint in self.deltas for name in names]

    @property
    def needs_whole_image(self) -> bool:
        """Whether voxels far from the lesion change its features."""
        has_global_step = any(step.needs_whole_image for step in self.preprocessing)
        has_wide_ring = get_max_ring_distance_mm(self.subregions) > MAX_SLAB_RING_MM
        features = FeatureSettings.load(self.features)
        has_file_crop = self.keep_file_axes and features.setting.preCrop  # padDistance may exceed a slab's margin
        return has_global_step or has_wide_ring or has_file_crop or features.needs_whole_image


def _is_hounsfield(modality: str | None, steps: Sequence[AnyStep]) -> bool:
    """Return whether an image is in HU after the preprocessing `steps`."""
    return modality == "CT" and all(isinstance(step, Clip | Resample) for step in steps)


@dataclass(frozen=True)
class Profile:
    """A loaded profile.

    Attributes:
        settings: How lesions are measured.
        reliability: A row per feature, with the columns icc and reliable and, where they were measured,
            icc_volume_adjusted and volume_correlation.
        signature: The survival model.
        card: The model card, in Markdown.
        classifier: The classifier. A profile has a signature or a classifier, but not both.
    """

    settings: ProfileSettings
    reliability: pd.DataFrame | None = None
    signature: Signature | None = None
    card: str = ""
    classifier: Classifier | None = None

    def __repr__(self) -> str:
        signature = f", terms={len(self.signature.terms)}" if self.signature else ""
        classes = f", classes={len(self.classifier.class_names)}" if self.classifier else ""
        return f"Profile({self.name!r}, features={len(self.settings.list_feature_names())}{signature}{classes})"

    @property
    def model(self) -> Signature | Classifier | None:
        """The signature or the classifier, if there is one."""
        return self.signature or self.classifier

    @property
    def name(self) -> str:
        """The name in the profile's settings."""
        return self.settings.name

    def write(self, directory: Path) -> None:
        """Write the profile's files into an existing directory, with a copy of a site's own sampler."""
        values = self.settings.model_dump(mode="json")
        _copy_samplers([values, *values.get("sequences", {}).values()], directory)
        settings = yaml.safe_dump(values, sort_keys=False, default_flow_style=None)
        (directory / "profile.yaml").write_text(settings, encoding="utf-8")
        if self.reliability is not None:
            self.reliability.to_csv(directory / "reliability.csv", index_label="feature", lineterminator="\n")
        if self.model is not None:
            model = self.model.model_copy(
                update={"measured_with": {key: values[key] for key in MEASUREMENT_KEYS if key in values}}
            )
            name, indent = ("signature.json", 1) if self.signature else ("classifier.json", None)
            (directory / name).write_text(model.model_dump_json(indent=indent) + "\n", encoding="utf-8")
        if self.card:
            (directory / "README.md").write_text(self.card, encoding="utf-8")

    def save(self, directory: Path) -> None:
        """Publish the profile in `directory` atomically, replacing an earlier profile."""
        with stage_output_directory(directory, PROFILE_OUTPUT_KIND) as stage:
            self.write(stage)


def load_profile(profile: str | Path, models: Path | None = None) -> Profile:
    """Load a profile.

    Args:
        profile: A profile's directory or name, or a YAML file of settings, which gives a profile with no whitelist
            and no signature.
        models: A directory whose profiles are searched before the shipped ones.

    Raises:
        InputError: If the profile is missing, ambiguous or invalid, or its settings changed after training.
    """
    directory_by_name = find_profiles(models)
    path = directory_by_name.get(profile.lower(), Path(profile)) if isinstance(profile, str) else profile
    if (Path(profile) / "profile.yaml").is_file() and not path.samefile(profile):
        raise InputError(f"{profile!r} names both a local directory and {path}: give a full path")
    if path.name in ("profile.yaml", "signature.json", "classifier.json"):
        path = path.parent
    if path.is_file():
        if not isinstance(values := read_yaml(path), dict):
            raise InputError(f"{path} is not a profile: it lacks keys such as `name:` and `features:`")
        if values.keys() & {"setting", "imageType", "featureClass"}:
            raise InputError(f"{path} is a pyradiomics parameter file, not a profile: `extract` takes it as --params")
        return Profile(_parse_settings(values, path))
    if not (path / "profile.yaml").is_file():
        raise InputError(
            f"no profile {str(profile)!r}: give a directory that holds profile.yaml, "
            f"or one of {', '.join(directory_by_name)}"
        )
    settings = _parse_settings(read_yaml(path / "profile.yaml"), path / "profile.yaml")
    table, signature, card = (path / name for name in ("reliability.csv", "signature.json", "README.md"))
    if (classifier := path / "classifier.json").exists() and signature.exists():
        raise InputError(f"{path} holds both signature.json and classifier.json, but a profile may have one model")
    return Profile(
        settings,
        _read_reliability(table, settings.list_feature_names()) if table.exists() else None,
        _read_model(Signature, signature, settings) if signature.exists() else None,
        card.read_text(encoding="utf-8") if card.exists() else "",
        _read_model(Classifier, classifier, settings) if classifier.exists() else None,
    )


def find_profiles(models: Path | None = None) -> dict[str, Path]:
    """Return the directory of each profile by its lower-case name. Those in `models` override shipped ones."""
    roots = (
        [SHIPPED_PROFILES_DIRECTORY] if models is None else [SHIPPED_PROFILES_DIRECTORY, models / "profiles", models]
    )
    return {file.parent.name.lower(): file.parent for root in roots for file in sorted(root.glob("*/profile.yaml"))}


def _copy_samplers(settings_values: Sequence[dict[str, Any]], directory: Path) -> None:
    """Copy into `directory` each sampler that `settings_values` name by absolute path, and make that path relative."""
    relative_paths: dict[Path, str] = {}
    for values in settings_values:
        source = Path(values["sampler"])
        if not (source.is_absolute() and source.is_dir()):
            continue
        if source not in relative_paths:
            is_name_used = any(other.name.casefold() == source.name.casefold() for other in relative_paths)
            relative_paths[source] = f"samplers/{source.name}" + (f"-{len(relative_paths) + 1}" if is_name_used else "")
            (directory / relative_paths[source]).mkdir(parents=True, exist_ok=True)
            for file in list_sampler_files(source):
                shutil.copy(file, directory / relative_paths[source])
        values["sampler"] = relative_paths[source]


def _parse_settings(values: Any, path: Path) -> ProfileSettings:
    """Validate the settings, and resolve a sampler's relative path against the directory of `path`."""
    return _resolve_sampler_paths(ProfileSettings.parse(values, path), path.parent)


def _resolve_sampler_paths(settings: ProfileSettings, directory: Path) -> ProfileSettings:
    sequences = {name: _resolve_sampler_paths(sequence, directory) for name, sequence in settings.sequences.items()}
    is_local = "/" in settings.sampler and (directory / settings.sampler).is_dir()
    sampler = str((directory / settings.sampler).resolve()) if is_local else settings.sampler
    return settings.model_copy(update={"sampler": sampler, "sequences": sequences})


def _read_model(model_class: type[ModelT], path: Path, settings: ProfileSettings) -> ModelT:
    """Read a model, and check that `settings` compute its features as in training. Added subregions are allowed."""
    model = model_class.parse(read_json(path), path)
    if model.measured_with:
        rules = {name: SelectionRule(require={}) for name in model.measured_with.get("sequences", ())}
        trained = ProfileSettings.parse(model.measured_with | {"name": settings.name, "selection_rules": rules}, path)
        subregions = settings.subregions | trained.subregions
        trained = trained.model_copy(update={"subregions": subregions, "imported": settings.imported})
        if changed_keys := trained.find_differing_keys(settings):
            raise InputError(
                f"{path.with_name('profile.yaml')}: `{changed_keys[0]}` is not what the {path.stem} was trained with, "
                f"so its predictions would be wrong; revert the change, train again, or delete {path.name}"
            )
    return model


def _read_reliability(path: Path, features: list[str]) -> pd.DataFrame:
    """Read reliability.csv with the reader for users' tables, since a site may edit its whitelist in a spreadsheet."""
    table = read_iccs_and_whitelist(path, _RELIABILITY_COLUMNS)
    if len(unknown_features := table.index.difference(features)):
        raise InputError(f"{path}: {unknown_features[0]!r} is not among the features that the profile computes")
    return table
