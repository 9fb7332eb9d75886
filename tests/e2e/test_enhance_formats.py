"""What enhance writes in each format, as pydicom, dciodvfy, nibabel, tifffile and Pillow see it."""

import gzip
import re
import struct
import subprocess
import zlib

import nibabel
import numpy as np
import pydicom
import pytest
import safetensors.numpy
import tifffile
from PIL import Image, PngImagePlugin
from pydicom import uid

from tests.conftest import BUILD
from tests.e2e.test_enhance import read_export
from tests.e2e.user import User, make_pair

NAME, PATIENT_ID = "Roe^Secret", "ID-7731"
RISE = 7
# The rest of a classic CT header stays as it is.
CHANGED = {
    *("ImageType", "SOPInstanceUID", "SeriesInstanceUID", "SeriesNumber", "SeriesDescription"),
    *("DerivationDescription", "DerivationCodeSequence", "SourceImageSequence", "PixelData"),
    *("InstanceCreationDate", "InstanceCreationTime", "InstanceCreatorUID"),
    *("SmallestImagePixelValue", "LargestImagePixelValue", "DataSetTrailingPadding"),
}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """A network of one channel a layer, which only adds RISE to every HU."""
    with User(BUILD / "bin/ddrun", tmp_path_factory.mktemp("weights")) as user:
        user("run", "tiny.yaml", "epochs=0", "residual=true", "data.normalize=window")
        user.export()
    path = user.folder / "weights.safetensors"
    state, settings = read_export(path)
    for values in state.values():
        if values.ndim == 4:
            values[:] = 0
    state["convT8.bias"][:] = RISE / 4095 / 0.02
    safetensors.numpy.save_file(state, path, settings)
    return path


def enhance(user, weights, source, output, *words):
    done = user("enhance", weights, source, "-o", output, "threads=1", *words)
    assert not re.search(f"Secret|{PATIENT_ID}", done.stdout + done.stderr)
    return done.stderr


def slices(count, shape=(33, 40)):
    """In HU, with padding in two corners, and noise that is as low within."""
    images = np.stack([make_pair(shape, seed)[0] for seed in range(count)])
    images[:, :4, :5] = images[:, -3:, -6:] = -2048
    images[:, 9, 9] = -1600
    return images


def raised(images):
    expected = np.where(images <= -2000, images, images.clip(min=-1024) + RISE)
    assert (expected != images).any()
    return expected


def test_a_tiff_stack_is_compressed_only_if_its_input_was(user, weights):
    stack, sizes, outputs = np.zeros((3, 64, 64), "i2"), {}, []
    for compression in None, "zlib":
        options = {"compression": compression, "photometric": "minisblack"}
        tifffile.imwrite(user.folder / "in.tif", stack, **options)
        enhance(user, weights, "in.tif", "out.tif", "--overwrite")
        sizes[compression] = (user.folder / "out.tif").stat().st_size
        outputs.append(tifffile.imread(user.folder / "out.tif"))
    assert sizes["zlib"] < stack.nbytes < sizes[None]
    assert np.array_equal(*outputs)


def test_a_tiff_stack_keeps_its_calibration_and_sheds_its_header(user, weights):
    images = slices(3)
    metadata = {"unit": "mm", "spacing": 2.5, "cf": 0, "c0": -4000.0, "c1": 0.5}
    stored = (2 * (images + 4000)).astype(">u2")
    options = {"imagej": True, "resolution": (2, 4), "byteorder": ">"}
    everything = metadata | {"axes": "ZYX", "Info": NAME}
    tifffile.imwrite(user.folder / "in.tif", stored, metadata=everything, **options)
    enhance(user, weights, "in.tif", "out.tif")
    with tifffile.TiffFile(user.folder / "out.tif") as out:
        assert out.asarray().dtype == "u2" and out.pages[2].resolution == (2, 4)
        assert np.array_equal(out.asarray() / 2 - 4000, raised(images))
        assert metadata.items() <= out.imagej_metadata.items()
    assert NAME.encode("utf-16-be") in (user.folder / "in.tif").read_bytes()
    for encoding in "ascii", "utf-16-be":
        assert NAME.encode(encoding) not in (user.folder / "out.tif").read_bytes()
    enhance(user, weights, "in.tif", "float.tif", "--float")
    floats = tifffile.imread(user.folder / "float.tif")
    assert floats.dtype == "f4" and np.allclose(floats, raised(images), atol=1e-3, rtol=0)


def test_clipping_and_values_that_are_not_hu_are_warned_of(user, weights):
    tifffile.imwrite(user.folder / "in.tif", np.full((32, 32), 250, "u1"))
    message = enhance(user, weights, "in.tif", "out.tif")
    assert "1024 pixels were clipped" in message and "in.tif has no value below 0" in message
    assert (tifffile.imread(user.folder / "out.tif") == 255).all()


def test_a_png_keeps_its_calibration(user, weights):
    (image,) = slices(1)
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Comment", NAME)
    path, line = (
        user.folder / "in.png",
        struct.pack(">iiBB", 0, 65535, 0, 2) + b"HU\0-32768\00065535",
    )
    Image.fromarray((image + 32768).astype("u2")).save(path, pnginfo=chunks)
    plain, calibration = path.read_bytes(), b"pCALCT\0" + line
    chunk = struct.pack(">I", len(calibration) - 4) + calibration
    path.write_bytes(plain[:33] + chunk + struct.pack(">I", zlib.crc32(calibration)) + plain[33:])
    assert "--float has no effect on PNG" in enhance(user, weights, "in.png", "out.png", "--float")
    with Image.open(user.folder / "out.png") as out:
        assert np.array_equal(np.asarray(out).astype("f4") - 32768, raised(image))
    written = (user.folder / "out.png").read_bytes()
    assert line in written and NAME.encode() not in written


@pytest.mark.parametrize(
    "kind, order, source, output, words",
    [
        (nibabel.Nifti1Image, ">", "in.nii", "out.nii.gz", ()),
        (nibabel.Nifti2Image, "<", "in.nii.gz", "out.nii", ("--float",)),
    ],
)
def test_a_nifti_keeps_its_affine(user, weights, kind, order, source, output, words):
    images = slices(3).T
    affine = np.array([[0, -0.7, 0.1, 9.3], [0.7, 0, 0, -4.1], [0, 0.05, 2.5, 1 / 3], [0, 0, 0, 1]])
    volume = kind(2 * images + 2000, affine, kind.header_class(endianness=order), dtype="i2")
    volume.set_qform(np.diag([0.7, 0.7, -2.5, 1]), "scanner")
    volume.header.set_slope_inter(0.5, -1000)
    volume.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", NAME.encode()))
    volume.to_filename(user.folder / source)
    enhance(user, weights, source, output, *words)
    old, new = (nibabel.load(user.folder / name) for name in (source, output))
    assert np.array_equal(old.get_fdata(), images) and type(new) is kind
    assert np.array_equal(new.affine, old.affine)
    assert np.array_equal(new.get_qform(), old.get_qform())
    assert new.get_data_dtype() == ("f4" if words else "i2")
    assert np.allclose(new.get_fdata(), raised(images), atol=1e-3, rtol=0)
    written = (user.folder / output).read_bytes()
    written = gzip.decompress(written) if output.endswith(".gz") else written
    assert b"research" in written and NAME.encode() not in written


def write_series(folder, images, syntax, **elements):
    """Named and numbered against the order of their positions."""
    shared = {name: uid.generate_uid() for name in ("Study", "Series", "FrameOfReference")}
    folder.mkdir(parents=True)
    for i, image in enumerate(images):
        ct = pydicom.Dataset()
        ct.SOPClassUID, ct.SOPInstanceUID = uid.CTImageStorage, uid.generate_uid()
        ct.StudyInstanceUID, ct.SeriesInstanceUID, ct.FrameOfReferenceUID = shared.values()
        ct.PatientName, ct.PatientID, ct.Modality = NAME, PATIENT_ID, "CT"
        ct.ImageType, ct.InstanceNumber = ["ORIGINAL", "PRIMARY", "AXIAL"], 9 - i
        ct.ImagePositionPatient, ct.ImageOrientationPatient = [-9, -9, 2.5 * i], [1, 0, 0, 0, 1, 0]
        ct.PixelSpacing, ct.RescaleSlope, ct.RescaleIntercept = [0.7, 0.6], 1, -1024
        ct.SpecificCharacterSet, ct.SeriesDescription = "ISO_IR 192", "Thorax " + "ü" * 28
        ct.private_block(0x0009, "MAKER", create=True).add_new(1, "LO", "kept")
        ct.file_meta = pydicom.FileMetaDataset()
        ct.set_pixel_data((image + 1024).astype("i2"), "MONOCHROME2", 16)
        ct.add_new("LargestImagePixelValue", "SS", int(image.max()) + 1024)
        for name, value in elements.items():
            ct.add_new(name, "SS", value)
        if syntax.is_compressed:
            ct.compress(syntax)
        ct.file_meta.TransferSyntaxUID = syntax
        ct.save_as(folder / f"IM{9 - i}", enforce_file_format=True)


def in_hu(ct):
    return ct.pixel_array * float(ct.RescaleSlope) + float(ct.RescaleIntercept)


def dciodvfy_errors(path):
    lines = subprocess.run(["dciodvfy", path], capture_output=True).stderr.splitlines()
    assert lines
    return {line for line in lines if line.startswith(b"Error")}


def assert_is_derived(source, output):
    old, new = pydicom.dcmread(source, force=True), pydicom.dcmread(output)
    assert not new.file_meta.TransferSyntaxUID.is_compressed
    assert new.file_meta.MediaStorageSOPInstanceUID == new.SOPInstanceUID != old.SOPInstanceUID
    assert new.SeriesInstanceUID != old.SeriesInstanceUID
    assert new.SeriesInstanceUID.is_valid and new.SOPInstanceUID.is_valid
    assert new.ImageType[0] == "DERIVED" and new.ImageType[2:] == old.ImageType[2:]
    assert new.SeriesDescription.startswith("RESEARCH ONLY")
    assert dciodvfy_errors(output) <= dciodvfy_errors(source)
    return old, new


def assert_is_derived_slice(source, output):
    old, new = assert_is_derived(source, output)
    for element in old:
        if element.keyword not in CHANGED and element.tag.element and not element.is_private:
            assert new[element.tag].value == element.value, element.keyword
    assert new.SourceImageSequence[0].ReferencedSOPInstanceUID == old.SOPInstanceUID
    assert "research only" in new.DerivationDescription and "LargestImagePixelValue" not in new
    return old, new


def test_each_dicom_series_becomes_a_new_one(user, weights):
    images = slices(3)
    syntaxes = {"a": uid.ImplicitVRLittleEndian, "b": uid.RLELossless}
    for name, syntax in syntaxes.items():
        write_series(user.folder / "in" / name, images, syntax)
    enhance(user, weights, "in", "out")
    series, instances = set(), set()
    for name in syntaxes:
        for i, image in enumerate(raised(images)):
            paths = (user.folder / side / name / f"IM{9 - i}" for side in ("in", "out"))
            old, new = assert_is_derived_slice(*paths)
            assert np.array_equal(in_hu(new), image)
            assert new.SeriesDescription.endswith("Thorax " + "ü" * 18)
            assert new[0x00091001].value == old[0x00091001].value
            series.add((name, new.SeriesInstanceUID))
            instances.add(new.SOPInstanceUID)
    assert len(series) == len({new for _, new in series}) == 2 and len(instances) == 6


@pytest.mark.parametrize("padding, is_kept", [(-1024, True), (0, False)])
def test_declared_padding_is_kept_unless_it_is_absurd(user, weights, padding, is_kept):
    image = np.full((32, 32), -500)
    image[10:20, 10:20] = padding
    syntax = uid.ExplicitVRLittleEndian
    write_series(user.folder / "in", [image], syntax, PixelPaddingValue=padding + 1024)
    enhance(user, weights, "in/IM9", "out.dcm")
    expected = image + RISE * ((image != padding) | (not is_kept))
    assert np.array_equal(in_hu(pydicom.dcmread(user.folder / "out.dcm")), expected)


def holding(**elements):
    item = pydicom.Dataset()
    item.update(elements)
    return [item]


def test_compressed_frames_keep_their_order_and_their_own_rescale(user, weights):
    images, intercepts, depths = slices(3), (-1024, -3000, 0), (5, 0, 2.5)
    write_series(user.folder / "in", images[:1], uid.ExplicitVRLittleEndian)
    ct = pydicom.dcmread(user.folder / "in/IM9")
    del ct.RescaleSlope, ct.RescaleIntercept, ct.ImagePositionPatient
    ct.SOPClassUID, ct.ImageType = uid.EnhancedCTImageStorage, [*ct.ImageType, "NONE"]
    ct.PerFrameFunctionalGroupsSequence = [
        holding(
            CTImageFrameTypeSequence=holding(FrameType=ct.ImageType),
            PlanePositionSequence=holding(ImagePositionPatient=[0, 0, depth]),
            PixelValueTransformationSequence=holding(RescaleSlope=1, RescaleIntercept=intercept),
        )[0]
        for intercept, depth in zip(intercepts, depths, strict=True)
    ]
    offsets = np.reshape(intercepts, (3, 1, 1))
    ct.set_pixel_data((images - offsets).astype("i2"), "MONOCHROME2", 16)
    ct.compress(uid.RLELossless)
    ct.save_as(user.folder / "in.dcm", enforce_file_format=True)
    enhance(user, weights, "in.dcm", "out.dcm")
    _, new = assert_is_derived(user.folder / "in.dcm", user.folder / "out.dcm")
    assert np.array_equal(new.pixel_array + offsets, raised(images))
    for frame, depth in zip(new.PerFrameFunctionalGroupsSequence, depths, strict=True):
        assert frame.CTImageFrameTypeSequence[0].FrameType[:2] == ["DERIVED", "PRIMARY"]
        assert frame.PlanePositionSequence[0].ImagePositionPatient[2] == depth


def test_a_series_with_a_damaged_slice_does_not_appear(user, weights):
    write_series(user.folder / "in", slices(3), uid.RLELossless)
    last = pydicom.dcmread(user.folder / "in/IM7")
    last.PixelData = pydicom.encaps.encapsulate([b"\xff" * 100])
    last.save_as(user.folder / "in/IM7")
    assert "IM7" in user.refused("enhance", weights, "in", "-o", "out")
    assert not list(user.folder.glob("out/*"))


def test_a_real_series(fast_user, weights, testdata):
    (source,) = (testdata / "ct/series").iterdir()
    enhance(fast_user, weights, source, "out")
    pairs = [
        assert_is_derived_slice(path, fast_user.folder / "out" / path.name)
        for path in source.iterdir()
    ]
    assert len(pairs) == len({new.SOPInstanceUID for _, new in pairs}) == 12
    assert len({new.SeriesInstanceUID for _, new in pairs}) == 1
    for old, new in pairs:
        assert np.array_equal(in_hu(new), raised(in_hu(old)))


def test_real_files_of_every_transfer_syntax(fast_user, weights, testdata):
    formats = testdata / "ct/formats"
    chest = raised(in_hu(pydicom.dcmread(formats / "chest_implicit_le.dcm")))
    (fast_user.folder / "in").mkdir()
    for path in formats.glob("*.dcm"):
        (fast_user.folder / "in" / path.name).symlink_to(path)
    enhance(fast_user, weights, "in", ".")
    for path in formats.glob("*.dcm"):
        if path.name.startswith("enhanced"):
            continue
        _, new = assert_is_derived_slice(path, fast_user.folder / path.name)
        if "lossy" in path.name:
            assert new.LossyImageCompression == "01" and np.abs(in_hu(new) - chest).mean() < 20
        elif path.name.startswith("chest"):
            assert np.array_equal(in_hu(new), chest)


def test_real_enhanced_ct(fast_user, weights, testdata):
    formats, name = testdata / "ct/formats", "enhanced_2frames.dcm"
    enhance(fast_user, weights, formats / name, name)
    old, new = assert_is_derived(formats / name, fast_user.folder / name)
    assert np.array_equal(new.pixel_array, old.pixel_array + RISE)
    assert new.ContentQualification == "RESEARCH"
    assert (
        new.SharedFunctionalGroupsSequence[0].CTImageFrameTypeSequence[0].FrameType[0] == "DERIVED"
    )
    for i, frame in enumerate(new.PerFrameFunctionalGroupsSequence):
        assert all(frame[group.tag] == group for group in old.PerFrameFunctionalGroupsSequence[i])
        assert (
            frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber == i + 1
        )
