from reliomics.features import FeatureSettings
from reliomics.profiles.profile import ProfileSettings
from reliomics.reports.manuscript.preprocessing import describe_preprocessing


def describe(steps=(), **setting):
    settings = ProfileSettings.parse({"name": "test", "preprocessing": steps, "features": {"setting": setting}}, "test")
    return list(describe_preprocessing(settings.preprocessing, FeatureSettings.load(settings.features).setting))


def test_operations_are_described_in_their_order_with_their_values():
    steps = [{"step": "n4"}, {"step": "z-score", "scale": 100}, {"step": "clip", "low": -300, "high": 250.5}]
    assert [text for _, text in describe(steps, resampledPixelSpacing=[2, 2, 0], resegmentRange=[-50, 80])] == [
        "The bias field was corrected with N4 (50, 40, 30 iterations, on a 4 mm grid).",
        "Intensities were standardised to a foreground mean of 0 and an SD of 100.",
        "Intensities were clipped to the range from -300 to 250.5.",
        "Images were resampled to a voxel size of 2 \u00d7 2 \u00d7 original mm by cubic B-spline interpolation.",
        "Masks were re-segmented with the range from -50 to 80 (absolute mode).",
    ]


def test_absence_of_an_operation_is_stated():
    assert describe() == [
        ("resampling", "Images were not resampled."),
        ("preprocessing", "Intensities were not preprocessed."),
    ]


def test_numbered_interpolator_is_described_as_it_is_applied():
    assert "by cubic B-spline interpolation" in describe(resampledPixelSpacing=[1, 1, 1], interpolator=3)[0][1]
