"""Builders for synthetic DICOM image series, SEG and RTSTRUCT, using only pydicom.

    image, mask = make_tumour()
    slices = make_series(image)
    write_datasets(directory, *slices, make_seg(slices, {"GTV-1": mask}), make_rtstruct(slices, {"GTV-1": mask}))

Images and masks are SimpleITK images in any orientation. The builders return datasets, which a test may modify before
writing them.
"""

from copy import deepcopy

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement
from pydicom.pixels import pack_bits

SOP_CLASSES = {"CT": uid.CTImageStorage, "MR": uid.MRImageStorage, "PT": uid.PositronEmissionTomographyImageStorage}
PATIENT_NAME = "Testname^Secret"
NEOPLASM = ("108369006", "SCT", "Neoplasm")
TISSUE = ("85756007", "SCT", "Tissue")
_COPIED_KEYWORDS = (
    "SpecificCharacterSet PatientName PatientID PatientBirthDate PatientSex StudyInstanceUID StudyDate StudyTime "
    "StudyID AccessionNumber ReferringPhysicianName FrameOfReferenceUID PositionReferenceIndicator"
)


def make_tumour(size=(40, 36, 16), spacing=(0.8, 1.0, 2.5), origin=(-20.0, -31.5, 100.0), radius_mm=8.0, seed=0):
    """Return a noisy tumour in lung (HU) and its mask. It is asymmetric, to detect flipped or swapped axes."""
    z, y, x = np.meshgrid(
        *((np.arange(n) - 0.45 * n) * s for n, s in zip(size[::-1], spacing[::-1], strict=True)), indexing="ij"
    )
    r = radius_mm
    inside = (x**2 + y**2 + z**2 < r**2) | (
        (x - 0.7 * r) ** 2 + (y - 0.4 * r) ** 2 + (z - 0.5 * r) ** 2 < (0.6 * r) ** 2
    )
    values = np.where(inside, 30 + 2 * x - y, -820) + np.random.default_rng(seed).normal(0, 25, inside.shape)
    image = sitk.GetImageFromArray(values.round().astype(np.int16))
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    return image, make_image_like(image, inside)


def make_image_like(image, voxels):
    """Convert a (z, y, x) array into an image on the grid of `image`."""
    result = sitk.GetImageFromArray(voxels.astype(np.uint8) if voxels.dtype == bool else voxels)
    result.CopyInformation(image)
    return result


def make_dataset(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def make_code_sequence(value, scheme, meaning):
    return [make_dataset(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def make_value_mapping(unit, slope, intercept=0.0, first=0, last=65535, **tags):
    """Return an item of RealWorldValueMappingSequence for the stored values from `first` to `last`."""
    mapping = make_dataset(MeasurementUnitsCodeSequence=make_code_sequence(unit, "UCUM", unit), **tags)
    if slope is not None:
        mapping.RealWorldValueSlope, mapping.RealWorldValueIntercept = slope, intercept
    mapping.add_new("RealWorldValueFirstValueMapped", "US", first)
    mapping.add_new("RealWorldValueLastValueMapped", "US", last)
    return mapping


def make_image_reference(image, frame_number=None):
    """Return a reference to an instance, or to one frame of it."""
    reference = make_dataset(ReferencedSOPClassUID=image.SOPClassUID, ReferencedSOPInstanceUID=image.SOPInstanceUID)
    if frame_number:
        reference.ReferencedFrameNumber = frame_number
    return reference


def set_raw_value(dataset, tag, value):
    """Set an element of a string VR to the bytes `value`, which pydicom then writes without validation."""
    dataset[tag] = DataElement(tag, dictionary_VR(tag), value.decode("latin-1"), already_converted=True)
    if dataset[tag].VR == "PN":
        dataset[tag].value = value


def format_decimals(values):
    return [f"{value:.10g}" for value in np.ravel(values)]


def _make_instance(sop_class, **tags):
    dataset = make_dataset(SOPClassUID=sop_class, SOPInstanceUID=uid.generate_uid(), **tags)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def _format_position(image, k):
    return format_decimals(image.TransformIndexToPhysicalPoint((0, 0, int(k))))


def _format_orientation(image):
    return format_decimals(np.reshape(image.GetDirection(), (3, 3)).T[:2])


def _make_pixel_tags(image, bits, signed=False):
    return {
        "Rows": image.GetHeight(), "Columns": image.GetWidth(), "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2", "BitsAllocated": bits, "BitsStored": bits, "HighBit": bits - 1,
        "PixelRepresentation": int(signed),
    }  # fmt: skip


def make_series(image, modality="CT", *, slope=1.0, intercept=None, signed=False, **tags):
    """Return one dataset per slice. `slope` and `intercept` may be given per slice, and `tags` are set on every slice.

    PET is written in SUV. `convert_to_becquerels` converts it to the units that a scanner writes.
    """
    slice_count = image.GetDepth()
    intercept = (-1024 if modality == "CT" else 0) if intercept is None else intercept
    shared_tags = {
        "SpecificCharacterSet": "ISO_IR 192", "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"], "Modality": modality,
        "Manufacturer": "Test scanner", "PatientName": PATIENT_NAME, "PatientID": "P001", "PatientBirthDate": "",
        "PatientSex": "O", "StudyDate": "20240102", "StudyTime": "100000", "StudyID": "1", "AccessionNumber": "",
        "ReferringPhysicianName": "", "StudyInstanceUID": uid.generate_uid(), "SeriesInstanceUID": uid.generate_uid(),
        "FrameOfReferenceUID": uid.generate_uid(), "PositionReferenceIndicator": "", "SeriesNumber": 1,
        "ImageOrientationPatient": _format_orientation(image),
        "PixelSpacing": format_decimals(image.GetSpacing()[1::-1]),
        "SliceThickness": format_decimals(image.GetSpacing()[2])[0], **_make_pixel_tags(image, 16, signed),
        **({"Units": "GML"} if modality == "PT" else {}), **tags,
    }  # fmt: skip
    slices = []
    rescales = zip(np.broadcast_to(slope, slice_count), np.broadcast_to(intercept, slice_count), strict=True)
    for k, (values, (slice_slope, slice_intercept)) in enumerate(
        zip(sitk.GetArrayFromImage(image), rescales, strict=True)
    ):
        dataset = _make_instance(
            SOP_CLASSES[modality], InstanceNumber=k + 1, ImagePositionPatient=_format_position(image, k)
        )
        dataset.update(shared_tags)
        dataset.RescaleSlope, dataset.RescaleIntercept = format_decimals([slice_slope, slice_intercept])
        stored = np.round((values - float(slice_intercept)) / slice_slope)
        assert np.array_equal(stored, stored.astype("<i2" if signed else "<u2")), "the values do not fit 16 bits"
        dataset.add_new("PixelData", "OW", stored.astype("<i2" if signed else "<u2").tobytes())
        slices.append(dataset)
    return slices


def convert_to_becquerels(slices, weight_kg=70.0, dose_bq=3.5e8, half_life_s=6586.2):
    """Convert a PET series in place from SUV to Bq/ml, decay-corrected to 11:00, one hour after the injection."""
    for dataset in slices:
        remaining_bq = dose_bq * 0.5 ** (3600 / half_life_s)
        dataset.RescaleSlope = format_decimals(float(dataset.RescaleSlope) * remaining_bq / (1000 * weight_kg))[0]
        dataset.Units, dataset.DecayCorrection, dataset.PatientWeight = "BQML", "START", weight_kg
        dataset.SeriesDate = dataset.AcquisitionDate = "20240102"
        dataset.SeriesTime, dataset.AcquisitionTime = "110000", "110500"
        tracer = make_dataset(RadiopharmaceuticalStartTime="100000", RadionuclideHalfLife=half_life_s)
        tracer.RadionuclideTotalDose = dose_bq
        dataset.RadiopharmaceuticalInformationSequence = [tracer]
    return slices


def make_multiframe(slices):
    """Combine the slices, in the given order, into one Enhanced CT instance."""
    multiframe = deepcopy(slices[0])
    multiframe.SOPClassUID, multiframe.SOPInstanceUID = uid.EnhancedCTImageStorage, uid.generate_uid()
    multiframe.NumberOfFrames, multiframe.PixelData = len(slices), b"".join(dataset.PixelData for dataset in slices)

    def pop_tags(*keywords):
        return [Dataset({multiframe[keyword].tag: multiframe.pop(keyword) for keyword in keywords})]

    multiframe.SharedFunctionalGroupsSequence = [
        make_dataset(
            PlaneOrientationSequence=pop_tags("ImageOrientationPatient"),
            PixelMeasuresSequence=pop_tags("PixelSpacing", "SliceThickness"),
        )
    ]
    pop_tags("ImagePositionPatient", "RescaleSlope", "RescaleIntercept")
    multiframe.PerFrameFunctionalGroupsSequence = [
        make_dataset(
            PlanePositionSequence=[make_dataset(ImagePositionPatient=dataset.ImagePositionPatient)],
            PixelValueTransformationSequence=[
                make_dataset(RescaleSlope=dataset.RescaleSlope, RescaleIntercept=dataset.RescaleIntercept)
            ],
            FrameContentSequence=[
                make_dataset(TemporalPositionIndex=int(dataset.get("TemporalPositionIdentifier", 1)))
            ],
        )
        for dataset in slices
    ]
    return multiframe


def make_two_phase_multiframe(first_image, second_image):
    """Return one instance whose frames are the slices of `first_image`, then those of `second_image`."""
    phases = enumerate((first_image, second_image), 1)
    return make_multiframe(
        [dataset for number, image in phases for dataset in make_series(image, TemporalPositionIdentifier=number)]
    )


def _make_derived_instance(slices, sop_class, modality):
    dataset = _make_instance(
        sop_class, Modality=modality, Manufacturer="Test editor", SeriesInstanceUID=uid.generate_uid()
    )
    dataset.update({keyword: slices[0].get(keyword) for keyword in _COPIED_KEYWORDS.split()})
    dataset.SeriesNumber, dataset.InstanceNumber = 100, 1
    return dataset


def _make_references(slices):
    return list(map(make_image_reference, slices))


def _list_named_items(masks):
    return list(masks.items()) if isinstance(masks, dict) else list(masks)


def make_seg(slices, masks, kind="BINARY", *, omit_empty=True, property_type=TISSUE):
    """Return a SEG on the masks' grid. `masks` is a dict or list of (label, mask); fractional values are in [0, 1]."""
    masks = _list_named_items(masks)
    grid = masks[0][1]
    dataset = _make_derived_instance(
        slices, "1.2.840.10008.5.1.4.1.1.66.7" if kind == "LABELMAP" else uid.SegmentationStorage, "SEG"
    )
    dataset.update(_make_pixel_tags(grid, 1 if kind == "BINARY" else 8))
    dataset.ImageType, dataset.SegmentationType = ["DERIVED", "PRIMARY"], kind
    dataset.ReferencedSeriesSequence = [
        make_dataset(SeriesInstanceUID=slices[0].SeriesInstanceUID, ReferencedInstanceSequence=_make_references(slices))
    ]
    dataset.SegmentSequence = [
        make_dataset(
            SegmentNumber=number,
            SegmentLabel=label,
            SegmentAlgorithmType="MANUAL",
            SegmentedPropertyCategoryCodeSequence=make_code_sequence(*TISSUE),
            SegmentedPropertyTypeCodeSequence=make_code_sequence(*property_type),
        )
        for number, (label, _) in enumerate(masks, 1)
    ]
    volumes = {number: sitk.GetArrayFromImage(mask) for number, (_, mask) in enumerate(masks, 1)}
    if kind == "LABELMAP":
        volumes = {None: sum(number * volume for number, volume in volumes.items())}
    elif kind == "FRACTIONAL":
        dataset.SegmentationFractionalType, dataset.MaximumFractionalValue = "PROBABILITY", 255
        volumes = {number: np.round(volume * 255.0) for number, volume in volumes.items()}
    slice_spacing = format_decimals(grid.GetSpacing()[2])[0]
    measures = make_dataset(
        PixelSpacing=format_decimals(grid.GetSpacing()[1::-1]),
        SliceThickness=slice_spacing,
        SpacingBetweenSlices=slice_spacing,
    )
    dataset.SharedFunctionalGroupsSequence = [
        make_dataset(
            PixelMeasuresSequence=[measures],
            PlaneOrientationSequence=[make_dataset(ImageOrientationPatient=_format_orientation(grid))],
        )
    ]
    frames, groups = [], []
    for number, volume in volumes.items():
        for k, frame in enumerate(volume):
            if frame.any() or not omit_empty:
                frames.append(frame.astype(np.uint8))
                groups.append(
                    make_dataset(PlanePositionSequence=[make_dataset(ImagePositionPatient=_format_position(grid, k))])
                )
                if number:
                    groups[-1].SegmentIdentificationSequence = [make_dataset(ReferencedSegmentNumber=number)]
    dataset.NumberOfFrames, dataset.PerFrameFunctionalGroupsSequence = len(frames), groups
    data = pack_bits(np.ravel(frames)) if kind == "BINARY" else np.array(frames).tobytes()
    dataset.add_new("PixelData", "OB", data + b"\0" * (len(data) % 2))
    return dataset


def trace_contours(mask):
    """Return the 0.5 isolines of each slice, holes included, as polygons of shape (n, 3) in patient coordinates."""
    from skimage.measure import find_contours

    return [
        np.array([mask.TransformContinuousIndexToPhysicalPoint((x - 1, y - 1, float(k))) for y, x in line[:-1]])
        for k, plane in enumerate(sitk.GetArrayFromImage(mask))
        if plane.any()
        for line in find_contours(np.pad(plane, 1), 0.5)
    ]


def make_rtstruct(slices, rois, kind=""):
    """Return an RTSTRUCT. `rois` maps names to masks or to lists of (n, 3) polygons. One vertex makes a POINT."""
    dataset = _make_derived_instance(slices, uid.RTStructureSetStorage, "RTSTRUCT")
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    dataset.StructureSetLabel, frame_of_reference_uid = "Test", slices[0].FrameOfReferenceUID
    referenced = make_dataset(
        SeriesInstanceUID=slices[0].SeriesInstanceUID, ContourImageSequence=_make_references(slices)
    )
    study = make_dataset(ReferencedSOPInstanceUID=slices[0].StudyInstanceUID, RTReferencedSeriesSequence=[referenced])
    dataset.ReferencedFrameOfReferenceSequence = [
        make_dataset(FrameOfReferenceUID=frame_of_reference_uid, RTReferencedStudySequence=[study])
    ]
    dataset.StructureSetROISequence, dataset.ROIContourSequence, dataset.RTROIObservationsSequence = [], [], []
    for number, (name, shape) in enumerate(_list_named_items(rois), 1):
        contours = [
            make_dataset(
                ContourGeometricType="POINT" if len(points) == 1 else "CLOSED_PLANAR",
                NumberOfContourPoints=len(points),
                ContourData=format_decimals(points),
            )
            for points in (trace_contours(shape) if isinstance(shape, sitk.Image) else shape)
        ]
        dataset.StructureSetROISequence.append(
            make_dataset(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame_of_reference_uid)
        )
        dataset.ROIContourSequence.append(make_dataset(ReferencedROINumber=number, ContourSequence=contours))
        dataset.RTROIObservationsSequence.append(
            make_dataset(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType=kind)
        )
    return dataset


def write_datasets(directory, *datasets):
    """Write each dataset as `<Modality>-<index>.dcm`, numbered after the existing files, and return `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    for number, dataset in enumerate(datasets, len(list(directory.iterdir()))):
        dataset.save_as(directory / f"{dataset.Modality}-{number:04}.dcm", enforce_file_format=True)
    return directory
