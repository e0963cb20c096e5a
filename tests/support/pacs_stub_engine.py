"""Runs the service with a fast stub in place of the graph: `python -m tests.support.pacs_stub_engine SETTINGS.yaml`.

The PatientID selects the stub's behaviour. Each result records the stub's inputs as JSON in ImageComments.
"""

import json
import logging
import os
import signal
import sys
import time
from pathlib import Path

from pydicom import dcmread, uid

from reliomics.core.errors import InputError
from tests.support.pacs_studies import build_instance

RESULT_CLASSES_BY_FILE_NAME = {
    "sr.dcm": ("SR", uid.Comprehensive3DSRStorage),
    "outlines.dcm": ("SEG", uid.SegmentationStorage),
    "report.dcm": ("DOC", uid.EncapsulatedPDFStorage),
}


class StubEngine:
    def warm_up(self):
        pass

    def write_results(self, input_directory, results_directory):
        datasets = [dcmread(path) for path in input_directory.iterdir()]
        images = [dataset for dataset in datasets if dataset.Modality != "RTSTRUCT"]
        behaviour = images[0].PatientID
        if behaviour == "CRASHES":
            os.kill(os.getpid(), signal.SIGKILL)
        if behaviour == "LEAKS":
            self.leaked = b"x" * 200_000_000
        if behaviour == "INTERNAL-ERROR":
            raise KeyError(str(images[0].PatientName))
        if behaviour == "INPUT-ERROR" or (behaviour == "NEEDS-5" and len(images) < 5):
            raise InputError(f"ROI 'GTV{images[0].PatientName.family_name.upper()}' is outside the slice")
        time.sleep({"HANGS": 600, "SLOW": 0.7}.get(behaviour, 0))
        (results_directory / "series").mkdir(parents=True)
        (results_directory / "report.csv").write_text(f"patient_id\n{behaviour}\n")
        engine_inputs = {
            "images": len(images),
            "outlines": sorted(dataset.SOPInstanceUID for dataset in datasets if dataset not in images),
        }
        for file_name, (modality, sop_class) in RESULT_CLASSES_BY_FILE_NAME.items():
            build_instance(
                sop_class,
                Modality=modality,
                Manufacturer="Reliomics",
                PatientID=behaviour,
                StudyInstanceUID=images[0].StudyInstanceUID,
                SeriesInstanceUID=uid.generate_uid(),
                ImageComments=json.dumps(engine_inputs),
            ).save_as(results_directory / "series" / file_name, enforce_file_format=True)
        return ""


if __name__ == "__main__":
    from reliomics.app.pacs.service import run_service
    from reliomics.app.pacs.settings import ServiceSettings

    logging.getLogger("reliomics").addHandler(logging.StreamHandler())
    logging.getLogger("reliomics").setLevel(logging.INFO)
    run_service(ServiceSettings.load(Path(sys.argv[1])), StubEngine())
