import numpy as np
import pandas as pd
import pytest

from reliomics.core.errors import InputError
from reliomics.modelling.columns import read_covariates
from tests.support.text_tables import build_rows


def test_covariates_are_parsed_case_insensitively_as_numbers_or_categories():
    table = build_rows("abcd", Age="50|60,5||70", kind="Adeno|adeno|SCC|NA", stage="1|2|2|3")
    covariates = read_covariates(pd.concat([table] * 3), ["age", "kind"], categorical=["stage"])
    assert covariates.columns == (("Age", None), ("kind", "scc"), ("stage", "1"), ("stage", "3"))
    expected = [[50, 0, 1, 0], [60.5, 0, 0, 0], [np.nan, 1, 0, 0], [70, np.nan, 0, 1]]
    np.testing.assert_array_equal(covariates.values, expected * 3)


def test_malformed_number_does_not_make_column_categorical():
    with pytest.raises(InputError, match=r"'6O' \(patient b\) is not a number"):
        read_covariates(build_rows(age="50|6O|70"), ["age"])


def read_repeated_covariate(cells, **options):
    return read_covariates(pd.DataFrame({"x": cells.split("|") * 3}), ["x"], **options)


@pytest.mark.parametrize(
    ("cells", "expected_categories"),
    [
        ("M|M|Male|F|F|female|female|F", ("f", "m")),
        ("yes|yes|Y|TRUE|no|no|N", ("yes", "no")),
        ("IIIa|IIIa|3a|Stage IIIA|IIa|IIa|Ib", ("iiia", "iia", "ib")),
        ("ex-smoker|ex-smoker|Ex smoker|never", ("ex-smoker", "never")),
        ("pos|pos|+|negative", ("pos", "negative")),
        ("methylated|methylated|unmethylated", ("methylated", "unmethylated")),
        ("typical|typical|atypical", ("typical", "atypical")),
        ("A|AB|B|O", ("a", "ab", "b", "o")),
        ("Group A|GroupB|group c", ("group a", "group c", "groupb")),
        ("I|II|III|IIIA|IV", ("i", "ii", "iii", "iiia", "iv")),
        ("hypodense|hyperdense|isodense", ("hyperdense", "hypodense", "isodense")),
    ],
)
def test_only_spellings_of_one_category_are_merged(cells, expected_categories):
    assert read_repeated_covariate(cells).categories["x"] == expected_categories


@pytest.mark.parametrize(
    ("cells", "expected_message"),
    [
        ("Adeno|adenocarcinoma|large cell", "'Adeno' and 'adenocarcinoma'"),
        ("SCC|squamous cell carcinoma|other", "'SCC' and 'squamous cell carcinoma'"),
        ("squamous|sqaumous|other", "'sqaumous' and 'squamous'"),
        ("yes|Y|no|former", "'Y' and 'yes'"),
        ("M|F|M|1|2", "'1' and '2' and 'F' and 'M'"),
        ("T1|T2|T3|1", "'1' and 'T1'"),
    ],
)
def test_suspect_spellings_are_rejected_unless_declared_categorical(cells, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_repeated_covariate(cells)
    assert len(read_repeated_covariate(cells, categorical=["x"]).categories["x"]) == len(set(cells.split("|")))


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        ("45|60|85|999", "999"),
        ("45|60|85|-99", "-99"),
        ("45|60|85|-1", "-1"),
        ("0|1|2|9", "9"),
        ("5|20|30|99", "99"),
        ("150|600|999.9", "999.9"),
        ("-2.1|0.3|1.7|-9999", "-9999"),
    ],
)
def test_missing_value_code_is_rejected(cells, code):
    with pytest.raises(InputError, match=f"x is {code} in 3 of"):
        read_repeated_covariate(cells)


@pytest.mark.parametrize("cells", ["45|60|85|99", "6|7|8|9|10", "6|7|8|9", "-2.5|-1|0.5", "3|999|4000", "0.4|2|3500"])
def test_plausible_extreme_value_is_a_measurement(cells):
    assert read_repeated_covariate(cells).values[:, 0].tolist() == [float(cell) for cell in cells.split("|")] * 3


@pytest.mark.parametrize(("cells", "level"), [("red|red|red|blue", "blue"), ("0|0|0|1", "1")])
def test_category_of_one_patient_is_rejected(cells, level):
    with pytest.raises(InputError, match=f"'{level}' has 1"):
        read_covariates(build_rows("abcd", x=cells), ["x"])
