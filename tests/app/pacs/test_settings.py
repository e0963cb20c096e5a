from pathlib import Path

import pytest

from reliomics.app.pacs.settings import AllowedCaller, ServiceSettings
from reliomics.core.errors import InputError

MINIMAL_YAML = "spool: spool\ndestination: PACS@127.0.0.1:104\n"


def load_settings(directory, text, **options):
    (directory / "serve.yaml").write_text(text)
    return ServiceSettings.load(directory / "serve.yaml", **options)


def test_default_host_is_loopback(tmp_path):
    settings = load_settings(tmp_path, MINIMAL_YAML)
    assert (settings.host, settings.ae_title) == ("127.0.0.1", "RELIOMICS")
    assert settings.destination.parse_dimse_address() == ("PACS", "127.0.0.1", 104)


def test_choices_are_case_insensitive(tmp_path):
    settings = load_settings(tmp_path, MINIMAL_YAML + "send: [SR, Pdf]\nretrieve: GET")
    assert (settings.send, settings.retrieve) == ({"sr", "pdf"}, "get")


def test_relative_paths_resolve_against_config_or_working_directory(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    monkeypatch.setenv("RELIOMICS_SPOOL", "elsewhere")
    settings = load_settings(tmp_path, MINIMAL_YAML + "profile: site\nport: 1", output=Path("out"), port=2, host=None)
    assert (settings.spool, settings.profile) == (tmp_path / "spool", str(tmp_path / "site"))
    assert (settings.output, settings.port) == (Path.cwd() / "out", 2)
    assert ServiceSettings.load(None, destination="A@[::1]:1").spool == Path.cwd() / "elsewhere"


def test_address_option_preserves_tls_settings(tmp_path):
    text = "spool: s\ndestination: {address: 'A@localhost:1', tls: {}}"
    assert load_settings(tmp_path, text, destination="B@localhost:2").destination.tls is not None


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("host: 0.0.0.0", "allowed_callers or --allow AE@HOST is required"),
        ("host: '::'\nallowed_callers:", "allowed_callers or --allow AE@HOST is required"),
        ("allowed_callers: ['*']", "would allow any caller"),
        ("allowed_callers: ['PACS@192.0.2.1:104']", "must not have a port"),
        ("allowed_callers: ['PACS@192.0.2.0/99']", "network"),
        ("source: PACS:104", "expected AE@HOST:PORT"),
        ("source: PACS@localhost:99999", "expected AE@HOST:PORT"),
        ("source: http://me:secret@localhost/dicom-web", "must not contain credentials"),
        ("source: {address: 'http://localhost/', tls: {}}", "requires an https"),
        ("ae_title: A_TITLE_THAT_IS_TOO_LONG", "invalid AE title"),
        ("tls:", "tls: must not be empty"),
        ("source: {address: 'A@localhost:1', tls: }", "source.tls: must not be empty"),
        ("tls: {}", "certificate is required"),
        ("tls: {certificate: absent.pem}", "file not found"),
        ("send: []", "send"),
        ("keep_day: 3", "keep_day: unknown key"),
    ],
)
def test_invalid_setting_raises_specific_error(tmp_path, text, expected_message):
    with pytest.raises(InputError, match=expected_message) as error_info:
        load_settings(tmp_path, MINIMAL_YAML + text)
    assert "secret" not in str(error_info.value)


@pytest.mark.parametrize(
    ("entry", "is_allowed"),
    [
        ("PACS", True),
        ("pacs", False),
        ("PACS@localhost", True),
        ("*@127.0.0.0/8", True),
        ("PACS@192.0.2.1", False),
        ("OTHER@127.0.0.1", False),
    ],
)
@pytest.mark.parametrize("address", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_allowed_caller_matching(entry, is_allowed, address):
    assert AllowedCaller.model_validate(entry).matches_caller("PACS", address) == is_allowed
