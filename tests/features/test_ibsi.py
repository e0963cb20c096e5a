"""IBSI's reference values, on its digital phantom and on configurations A to E of its CT phantom."""

import re

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from reliomics.features import FeatureSettings, extract_features
from reliomics.features.catalog import FAMILIES
from reliomics.features.ibsi import ibsi_code
from reliomics.imaging.files import load_files
from reliomics.reports.dicom.sr_codes import build_feature_codes
from tests.support.features import create_image, find_differences, generate_case
from tests.support.ibsi import IBSI_CLASSES

CODES = {
    name: {
        feature.name: feature.ibsi_code
        for calculator in family.calculators
        for feature in calculator.features
        if feature.ibsi_code
    }
    for name, family in FAMILIES.items()
    if name != "shape2D"
}
# Each family's prefix in IBSI's reference tables, then the tags of its features in the order of CODES.
_EMPHASIS_TAGS = "{0}e {1}e lg{2}e hg{2}e {0}lge {0}hge {1}lge {1}hge"
_DENSITY_TAGS = " ".join(f"vol_dens_{tag} area_dens_{tag}" for tag in ("aabb", "aee", "conv_hull", "ombb", "mvee"))
TAGS = {
    "shape": """morph volume vol_approx area_mesh av comp_1 comp_2 sph_dispr sphericity diam pca_maj_axis pca_min_axis
        pca_least_axis pca_elongation pca_flatness""",
    "morphology": f"morph asphericity integ_int {_DENSITY_TAGS} com moran_i geary_c",
    "localintensity": "loc peak_loc peak_glob",
    "firstorder": "stat min p10 median p90 max iqr range mean var skew kurt mad rmad energy rms entropy uniformity",
    "dispersion": "stat medad cov qcod",
    "histogram": """ih mean var skew kurt median min p10 p90 max iqr range mad rmad medad cov qcod mode max_grad
        max_grad_g min_grad min_grad_g""",
    "ivh": "ivh v10 v90 diff_v10_v90 i10 i90 diff_i10_i90 auc",
    "glcm": """cm joint_max joint_avg joint_var joint_entr diff_avg diff_var diff_entr sum_avg sum_entr energy contrast
        inv_diff inv_diff_norm inv_diff_mom inv_diff_mom_norm inv_var corr auto_corr clust_tend clust_shade clust_prom
        info_corr1 info_corr2 dissimilarity sum_var""",
    "glrlm": f"rlm {_EMPHASIS_TAGS.format('sr', 'lr', 'r')} glnu glnu_norm rlnu rlnu_norm r_perc gl_var rl_var rl_entr",
    "glszm": f"szm {_EMPHASIS_TAGS.format('sz', 'lz', 'z')} glnu glnu_norm zsnu zsnu_norm z_perc gl_var zs_var zs_entr",
    "gldzm": f"dzm {_EMPHASIS_TAGS.format('sd', 'ld', 'z')} glnu glnu_norm zdnu zdnu_norm z_perc gl_var zd_var zd_entr",
    "gldm": f"""ngl {_EMPHASIS_TAGS.format("ld", "hd", "c")} glnu glnu_norm dcnu dcnu_norm dc_perc gl_var dc_var dc_entr
        dc_energy""",
    "ngtdm": "ngt coarseness contrast busyness complexity strength",
}
LINEAR = {"interpolator": "sitkLinear"}
ISOTROPIC = {"resampledPixelSpacing": [2, 2, 2]}
CONFIGURATIONS = {
    "A": {"resegmentRange": [-500, 400], "binWidth": 25},
    "B": {"resegmentRange": [-500, 400], "binCount": 32, "resampledPixelSpacing": [2, 2, 0], **LINEAR},
    "C": {"resegmentRange": [-1000, 400], "binWidth": 25, "ivhBinWidth": 2.5, **ISOTROPIC, **LINEAR},
    "D": {"outlierSigma": 3, "binCount": 32, **ISOTROPIC, **LINEAR},
    "E": {"resegmentRange": [-1000, 400], "outlierSigma": 3, "binCount": 32, "ivhBinCount": 1000, **ISOTROPIC},
}


def compute_values_by_tag(image, mask, setting):
    """Compute every feature that has an IBSI code in one call, keyed by IBSI's tag."""
    row = extract_features(image, mask, {"setting": {"ibsi": True, **setting}, "featureClass": IBSI_CLASSES}).iloc[0]
    values = {}
    for name in IBSI_CLASSES:
        base_name, extent, directions = re.fullmatch(r"([a-z]+)(\w+D)?(\w+)?", name).groups("")
        family, *tags = TAGS[base_name].split()
        suffix = (extent and f"_{extent.replace('p', '_')}") + {"": "", "Averaged": "_avg", "Merged": "_comb"}[
            directions
        ]
        for feature, tag in zip(CODES[name], tags, strict=True):
            prefix = "ih" if feature in ("Entropy", "Uniformity") else family
            values[f"{prefix}_{tag}{suffix}"] = row[f"original_{name}_{feature}"]
    return values


def read_reference_values(real_data, name):
    """Read the rows of a reference table that have a value. IBSI has none for five features."""
    path = real_data / "ibsi" / f"ibsi_1_reference_values_{name}.csv"
    return pd.read_csv(path).dropna(subset="reference value").set_index("tag")


def find_out_of_tolerance(values, references):
    """Return the values outside IBSI's tolerance, both as they are and rounded to its three significant digits."""
    failures = {}
    for tag, reference, tolerance in references[["reference value", "tolerance"]].itertuples():
        errors = [abs(value - reference) for value in (values[tag], float(f"{values[tag]:.3g}"))]
        if not min(errors) <= tolerance + 1e-12 * abs(reference):
            failures[tag] = (values[tag], reference, tolerance)
    return failures


def test_digital_phantom_matches_reference_values(real_data):
    image = sitk.ReadImage(real_data / "ibsi" / "phantom.nii.gz")
    mask = sitk.GetArrayFromImage(sitk.ReadImage(real_data / "ibsi" / "mask.nii.gz")) > 0
    references = read_reference_values(real_data, "digital_phantom")
    assert len(references) == 482
    assert (
        find_out_of_tolerance(compute_values_by_tag(image, mask, {"binWidth": 1, "lowerBinEdge": 1}), references) == {}
    )


@pytest.fixture(scope="module")
def lung_case(dicom_case):
    directory = dicom_case("ibsi_lung")
    lesion = load_files(directory / "image", directory / "mask", lesion_id="ibsi", roi="GTV-1")
    return lesion.image, sitk.GetArrayFromImage(lesion.mask) > 0


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_ct_phantom_matches_reference_values(real_data, lung_case, name):
    references = read_reference_values(real_data, f"config_{name}")
    references = references[~references["family"].str.startswith("Diagnostics")]
    assert len(references) == (346 if name in "AB" else 210)
    assert find_out_of_tolerance(compute_values_by_tag(*lung_case, CONFIGURATIONS[name]), references) == {}


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_ct_phantom_matches_diagnostic_intensities_and_voxel_counts(real_data, lung_case, name):
    setting, values = CONFIGURATIONS[name], {}
    resampling = {key: setting[key] for key in setting.keys() & {"resampledPixelSpacing", "interpolator"}}
    classes = {
        "firstorder": ["Mean", "Minimum", "Maximum", "Energy", "TotalEnergy", "RootMeanSquared"],
        "shape": ["VoxelVolume"],
    }
    for stage, stage_setting in {"init": {}, "interp": resampling, "reseg": setting}.items():
        table = extract_features(*lung_case, {"setting": {"ibsi": True, **stage_setting}, "featureClass": classes})
        row = table.iloc[0].rename(lambda column: column.rpartition("_")[2])
        values |= {
            f"int_mask_mean_int_{stage}_roi": row.Mean,
            f"int_mask_min_int_{stage}_roi": row.Minimum,
            f"int_mask_max_int_{stage}_roi": row.Maximum,
            f"int_mask_vox_count_{stage}_roi": round(row.Energy / row.RootMeanSquared**2),
            f"morph_mask_vox_count_{stage}_roi": round(row.VoxelVolume * row.Energy / row.TotalEnergy),
        }
    assert find_out_of_tolerance(values, read_reference_values(real_data, f"config_{name}").loc[list(values)]) == {}


def test_lower_bin_edge_makes_levels_independent_of_the_minimum():
    values = np.full((1, 4, 4), 105)
    values[0, 0, 0] = 5
    masks = np.ones((2, 1, 4, 4), bool)
    masks[1, 0, 0, 0] = False
    name = "original_gldm_HighGrayLevelEmphasis"

    def compute_emphasis(**setting):
        return extract_features(create_image(values), masks, {"setting": setting}, names=[name])[name].tolist()

    assert compute_emphasis() == pytest.approx([(15 * 25 + 1) / 16, 1])
    assert compute_emphasis(lowerBinEdge=-20) == pytest.approx([(15 * 36 + 4) / 16, 36])
    assert compute_emphasis(ibsi=True, resegmentRange=[-20]) == compute_emphasis(lowerBinEdge=-20)
    assert compute_emphasis(lowerBinEdge=60) == pytest.approx([(15 * 4 + 1) / 16, 4])  # lower values go to bin 1


@pytest.mark.parametrize(("dtype", "is_rounded"), [(np.int16, True), (np.float32, False)])
def test_resampling_is_independent_of_other_masks_and_filters(dtype, is_rounded):
    image, masks = generate_case(dtype=dtype)
    params = {"setting": {"ibsi": True, "resampledPixelSpacing": [0, 0, 1.4], **LINEAR}}
    batch_table = extract_features(image, masks, params | {"imageType": {"Original": {}, "Gradient": {}}})
    single_table = extract_features(image, masks[1], params)
    assert find_differences(batch_table.iloc[1], single_table.iloc[0]) == {}
    assert single_table["original_firstorder_Maximum"].item().is_integer() == is_rounded


def test_filtered_bands_do_not_inherit_lower_bin_edge():
    image, masks = generate_case()
    base_params = {"imageType": {"Original": {}, "Gradient": {}}, "featureClass": {"glcm": ["JointAverage"]}}
    fixed_edge_table = extract_features(image, masks, base_params | {"setting": {"lowerBinEdge": -1000}})
    assert (fixed_edge_table != extract_features(image, masks, base_params)).all().tolist() == [True, False]


def test_codes_match_dicom_concepts():
    from pydicom.sr._concepts_dict import concepts

    dicom_keywords = {code: keyword for keyword, codes in concepts["IBSI"].items() for code in codes}
    catalog_codes = {code for features in CODES.values() for code in features.values()}
    assert len(catalog_codes) == 172  # IBSI's 174 features, of which two pairs differ only in a percentage
    for name, matrix in {"glcm3DMerged": "OfGLCM", "ngtdm": "OfNGTDM"}.items():
        assert all(dicom_keywords[code].endswith(matrix) for code in CODES[name].values())
    assert all(dicom_keywords[code].startswith("IntensityHistogram") for code in CODES["histogram"].values())
    assert catalog_codes >= {*dicom_keywords}
    uncoded_families = ("firstorder", "dispersion", "localintensity", "ivh")  # DICOM has other codes for those, or none
    uncoded = {code for name in uncoded_families for code in CODES[name].values()} - {"TLU2", "BJ5W"}
    assert catalog_codes - {*dicom_keywords} == uncoded
    assert dicom_keywords[ibsi_code("wavelet-LH_glcm_Idm")] == "InverseDifferenceMomentOfGLCM"


def test_every_feature_has_a_distinct_coded_concept_in_the_sr():
    settings = FeatureSettings.load({"setting": {"ibsi": True}, "featureClass": IBSI_CLASSES})
    names = [name for name in settings.list_feature_names() if not name.endswith("TotalEnergy")]
    codes = {}
    for name in names:
        concept, modifiers = build_feature_codes(name, settings)
        assert concept.scheme_designator == "IBSI"
        codes[name] = (concept.value, *(value.value for _, value in modifiers))
    assert len(set(codes.values())) == len(names) == 487  # the rows of IBSI's table for its digital phantom
    assert codes["original_glcm2DMerged_Dissimilarity"] == ("8S9J", "SUJT")
    assert codes["original_ivh_VolumeAtIntensity90"] == ("BC2M", "percent_90")


def test_code_depends_on_settings_that_change_the_formula():
    default = FeatureSettings.load({})
    shifted = FeatureSettings.load({"setting": {"voxelArrayShift": 1024, "symmetricalGLCM": False}})
    ibsi = FeatureSettings.load({"setting": {"ibsi": True}})

    def list_codes(name):
        return [ibsi_code(f"original_{name}", settings) for settings in (None, default, shifted, ibsi)]

    assert list_codes("firstorder_Mean") == ["Q4LE"] * 4
    assert list_codes("firstorder_Energy") == [None, "N8CA", None, "N8CA"]
    assert list_codes("firstorder_Kurtosis") == [None, None, None, "IPH6"]
    assert list_codes("glcm_Contrast") == ["ACUI", "ACUI", None, "ACUI"]
    assert (
        list_codes("glcm_MCC") == list_codes("firstorder_TotalEnergy") == list_codes("shape2D_Sphericity") == [None] * 4
    )
    assert ibsi_code("volume") is None
