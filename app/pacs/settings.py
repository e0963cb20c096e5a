"""The settings of `reliomics serve`, from a YAML file and command-line options."""

import ipaddress
import os
import re
import socket
from contextlib import chdir
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from reliomics.core.errors import InputError
from reliomics.core.settings import Settings, read_yaml


def _validate_ae_title(ae_title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", ae_title.strip()):
        raise ValueError(f"invalid AE title {ae_title!r}: expected 1 to 16 ASCII characters, without a backslash")
    return ae_title.strip()


def _validate_file_exists(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"file not found: {path}")
    return path


def _coerce_to_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value or []


def _convert_to_lowercase(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


ResultKind = Annotated[Literal["sr", "seg", "pdf"], BeforeValidator(_convert_to_lowercase)]
AeTitle = Annotated[str, AfterValidator(_validate_ae_title)]
Port = Annotated[int, Field(ge=1, le=65535)]
AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
ExistingFile = Annotated[AbsolutePath, AfterValidator(_validate_file_exists)]


def resolve_host(host: str) -> set[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    """Return the IP addresses that `host` currently resolves to, or an empty set if resolution fails."""
    try:
        return {ipaddress.ip_address(address_info[4][0]) for address_info in socket.getaddrinfo(host, None)}
    except (socket.gaierror, UnicodeError):
        return set()


class AllowedCaller(Settings):
    """An entry of `allowed_callers`: `AE`, `AE@HOST` or `AE@NETWORK/BITS`. The AE title `*` matches any title."""

    ae_title: AeTitle
    host: str = ""
    """A host name, IP address or network. Empty matches any address."""

    @model_validator(mode="before")
    @classmethod
    def _parse_string(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        ae_title, _, host = value.partition("@")
        return {"ae_title": ae_title, "host": host.strip()}

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.ae_title == "*" and not self.host:
            raise ValueError("AE title '*' without a host would allow any caller: use *@HOST or *@NETWORK/BITS")
        if "/" in self.host:
            ipaddress.ip_network(self.host, strict=False)
        elif self.host.count(":") == 1:
            raise ValueError(f"an allowed caller must not have a port, because source ports vary; got {self.host!r}")
        return self

    def matches_caller(self, ae_title: str, address: str) -> bool:
        """Return whether this entry allows the calling `ae_title` from the IP address `address`."""
        if self.ae_title not in ("*", ae_title):
            return False
        caller_address = ipaddress.ip_address(address)
        if isinstance(caller_address, ipaddress.IPv6Address):  # a listener on "::" maps IPv4 callers into IPv6
            caller_address = caller_address.ipv4_mapped or caller_address
        if "/" in self.host:
            return caller_address in ipaddress.ip_network(self.host, strict=False)
        return not self.host or caller_address in resolve_host(self.host)


class TlsSettings(Settings):
    """PEM files: the local `certificate` and `key`, and the `trusted` authorities that verify the peer."""

    certificate: ExistingFile | None = None
    key: ExistingFile | None = None
    trusted: ExistingFile | None = None


def _reject_empty_tls(tls: Any) -> Any:
    if tls is None:  # a bare `tls:` key is meant to enable TLS, so it must not silently disable it
        raise ValueError("must not be empty: set its files, use `tls: {}` for the system's CAs, or remove the key")
    return tls


OptionalTls = Annotated[TlsSettings | None, BeforeValidator(_reject_empty_tls)]


class PeerSettings(Settings):
    """A PACS, at `AE@HOST:PORT` or at the root URL of its DICOMweb service."""

    address: str
    tls: OptionalTls = None
    username: str | None = None
    password_file: ExistingFile | None = None
    token_file: ExistingFile | None = None
    """Contains a bearer token. It is read for each request, so that another program can renew it."""

    @model_validator(mode="before")
    @classmethod
    def _parse_string(cls, value: Any) -> Any:
        return {"address": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if not self.is_dicomweb:
            self.parse_dimse_address()
            if self.username or self.password_file or self.token_file:
                raise ValueError("username, password_file and token_file require a DICOMweb address")
            return self
        url = urlsplit(self.address)
        if url.username:
            raise ValueError("address is logged and must not contain credentials: use username and password_file")
        if not url.hostname or url.port == 0:
            raise ValueError(f"address must have a valid host and port, got {self.address!r}")
        if self.tls and url.scheme != "https":
            raise ValueError("tls requires an https:// address")
        if (self.username is None) != (self.password_file is None):
            raise ValueError("username and password_file must be set together")
        return self

    @property
    def is_dicomweb(self) -> bool:
        """Whether `address` is an HTTP or HTTPS URL."""
        return self.address.lower().startswith(("http://", "https://"))

    def parse_dimse_address(self) -> tuple[str, str, int]:
        """Return the AE title, host and port of `address`, or raise `ValueError` if it is not `AE@HOST:PORT`."""
        match = re.fullmatch(r"(.+)@\[?([^\s\]]+)\]?:(\d+)", self.address.strip())
        if not match or not 0 < int(match[3]) < 65536:
            raise ValueError(f"expected AE@HOST:PORT or a DICOMweb URL (https://...), got {self.address!r}")
        return _validate_ae_title(match[1]), match[2], int(match[3])


_NAME_OR_DIRECTORY_KEYS = {"profile", "deep_features"}


class ServiceSettings(Settings):
    """The settings of the service. docs/service.md describes each one."""

    spool: AbsolutePath
    output: AbsolutePath | None = None

    ae_title: AeTitle = "RELIOMICS"
    host: str = "127.0.0.1"
    port: Port = 11112
    allowed_callers: Annotated[tuple[AllowedCaller, ...], BeforeValidator(_coerce_to_list)] = ()
    tls: OptionalTls = None

    destination: PeerSettings
    send: Annotated[frozenset[ResultKind], BeforeValidator(_coerce_to_list), Field(min_length=1)] = frozenset(
        ("sr", "seg", "pdf")
    )
    source: PeerSettings | None = None
    retrieve: Annotated[Literal["move", "get"], BeforeValidator(_convert_to_lowercase)] = "move"

    profile: str | None = None
    models: AbsolutePath | None = None
    rois: Annotated[tuple[str, ...], BeforeValidator(_coerce_to_list)] = ()
    primary_rois: Annotated[tuple[str, ...], BeforeValidator(_coerce_to_list)] = ()
    selection_rules: ExistingFile | None = None
    segmenter: AbsolutePath | None = None
    """A MONAI bundle that outlines each series that has no outline and that `selection_rules` match."""
    deep_features: str | None = None
    """The encoder of the profile's deep features, if it has moved or is a MONAI bundle."""
    covariates: ExistingFile | None = None
    """A table of clinical values by patient. It is read for each job, so that another program can update it."""
    outlines: int = Field(100, ge=2)
    seed: int = Field(0, ge=0)
    device: str = "auto"

    workers: int = Field(1, ge=1, le=64)
    quiet_seconds: float = Field(20, gt=0)
    timeout_seconds: float = Field(900, gt=0)
    drain_seconds: float = Field(60, ge=0)
    max_retry_seconds: float = Field(300, gt=0)
    keep_days: float = Field(14, gt=0)
    min_free_mb: int | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if not (addresses := resolve_host(self.host)):
            raise ValueError(f"host {self.host!r} is neither an IP address nor a resolvable name")
        if not self.allowed_callers and not all(address.is_loopback for address in addresses):
            raise ValueError(f"host {self.host} is not loopback, so allowed_callers or --allow AE@HOST is required")
        if self.segmenter and not self.selection_rules:
            raise ValueError("segmenter requires selection_rules, which select the series that it may outline")
        if self.tls and not self.tls.certificate:
            raise ValueError("tls.certificate is required for the listener")
        return self

    @property
    def output_directory(self) -> Path:
        """The directory for the non-DICOM results: `output`, or `reports` in the spool."""
        return self.output or self.spool / "reports"

    @property
    def retention_seconds(self) -> float:
        """`keep_days` in seconds."""
        return self.keep_days * 86_400

    @classmethod
    def load(cls, config_path: Path | None, **options: Any) -> Self:
        """Merge a YAML file with command-line options, and validate the result.

        Args:
            config_path: The YAML file, or None. Its relative paths are resolved against its directory.
            **options: Settings that override the file. Those that are None are ignored.

        Raises:
            InputError: The file is unreadable, or a setting is missing, unknown or invalid.
        """
        file_values = (read_yaml(config_path) or {}) if config_path else {}
        if not isinstance(file_values, dict):
            raise InputError(f"{config_path} must be a YAML mapping, such as `port: 11112`")
        if "spool" not in file_values and options.get("spool") is None and os.environ.get("RELIOMICS_SPOOL"):
            options["spool"] = Path(os.environ["RELIOMICS_SPOOL"])
        options = {name: _make_path_absolute(name, value) for name, value in options.items() if value is not None}
        for name in ("destination", "source"):  # overriding the address must keep the file's TLS settings
            if name in options and isinstance(file_values.get(name), dict):
                options[name] = file_values[name] | {"address": options[name]}
        with chdir(config_path.parent if config_path else "."):
            for name in file_values.keys() & _NAME_OR_DIRECTORY_KEYS:
                file_values[name] = _make_path_absolute(name, file_values[name])
            return cls.parse(file_values | options, config_path or "serve")


def _make_path_absolute(name: str, value: Any) -> Any:
    """Make the setting `name` absolute if it is a path or names a directory. Return other values unchanged."""
    if name in _NAME_OR_DIRECTORY_KEYS and isinstance(value, str) and Path(value).is_dir():
        return str(Path(value).absolute())
    return value.absolute() if isinstance(value, Path) else value
