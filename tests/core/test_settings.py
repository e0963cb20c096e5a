import pytest

from reliomics.core.errors import InputError
from reliomics.core.settings import read_yaml


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [("seed: 1\nseed: 2", "'seed' is a duplicate key"), ("name: [a", "line 1"), ("name: 2024-31-12", "month must be")],
)
def test_invalid_yaml_names_the_file_and_the_cause(tmp_path, text, expected_message):
    (path := tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"settings\.yaml is not valid YAML: .*{expected_message}"):
        read_yaml(path)
