"""`reliomics serve`: the service behind a PACS."""

from pathlib import Path
from typing import Annotated

import typer

from reliomics.app.options import CovariateTableOption, EncoderOption, ModelsOption, SegmenterOption


def serve(
    port: Annotated[int | None, typer.Option(help="The port to listen on.", show_default="11112")] = None,
    destination: Annotated[
        str | None, typer.Option(help="The PACS that receives the reports: AE@HOST:PORT, or a DICOMweb URL.")
    ] = None,
    spool: Annotated[
        Path | None, typer.Option(help="The directory for received instances and pending results, on a local disk.")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A YAML settings file. Options override it.")] = None,
    source: Annotated[
        str | None, typer.Option(help="The PACS to retrieve missing series from, in the format of --destination.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The output directory for the CSVs.", show_default="SPOOL/reports"),
    ] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")] = None,
    allow: Annotated[
        list[str] | None, typer.Option(help="An allowed caller: AE, AE@HOST or AE@NETWORK/BITS. May be repeated.")
    ] = None,
    ae_title: Annotated[
        str | None, typer.Option(help="The AE title of this service.", show_default="RELIOMICS")
    ] = None,
    profile: Annotated[
        str | None, typer.Option(help="A profile's name or directory.", show_default="by lesion")
    ] = None,
    models: ModelsOption = None,
    segmenter: SegmenterOption = None,
    deep_features: EncoderOption = None,
    selection_rules: Annotated[
        Path | None, typer.Option(help="MONAI Deploy series selection rules (JSON). Required with --segmenter.")
    ] = None,
    covariates: CovariateTableOption = None,
    outlines: Annotated[
        int | None, typer.Option(help="The number of outlines to sample per lesion.", show_default="100")
    ] = None,
) -> None:
    """Receive studies from a PACS, and store a report back for each outline."""
    from reliomics.app.pacs import service
    from reliomics.app.pacs.graph_engine import GraphEngine
    from reliomics.app.pacs.settings import ServiceSettings

    settings = ServiceSettings.load(
        config,
        port=port,
        destination=destination,
        spool=spool,
        source=source,
        output=output,
        host=host,
        allowed_callers=allow or None,
        ae_title=ae_title,
        profile=profile,
        models=models,
        segmenter=segmenter,
        deep_features=deep_features,
        selection_rules=selection_rules,
        covariates=covariates,
        outlines=outlines,
    )
    service.run_service(settings, GraphEngine(settings))
