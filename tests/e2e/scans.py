"""Writes small scans in each format, as other people's libraries do."""

import gzip
import struct
import zlib

import imagecodecs
import nibabel
import numpy as np
import pydicom
import tifffile
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.e2e.user import make_pair

CODECS = {
    uid.JPEGLosslessSV1: lambda x: imagecodecs.jpeg8_encode(x, lossless=True, bitspersample=16),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda x: imagecodecs.jpeg2k_encode(x, codecformat="J2K"),
}


def volumes(count, seed=0, shape=(32, 48)):
    """A noisy and a clean stack, in whole HU above the floor."""
    pairs = [make_pair(shape, seed + i) for i in range(count)]
    return [np.maximum(np.stack(stack), -1024) for stack in zip(*pairs, strict=True)]


def dataset_of(**attributes):
    dataset = pydicom.Dataset()
    for keyword, value in attributes.items():
        if value is not None:
            setattr(dataset, keyword, value)
    return dataset


def frame_groups(depth, intercept):
    return dataset_of(
        PlanePositionSequence=[dataset_of(ImagePositionPatient=[-10, -10, depth])],
        PixelValueTransformationSequence=[dataset_of(RescaleSlope=1, RescaleIntercept=intercept)],
    )


def write_dicom(path, hu, depth=0, syntax=uid.ExplicitVRLittleEndian, fragments=1, **attributes):
    """A stack becomes enhanced CT with a depth for each frame, and a rescale for each."""
    stack = hu.reshape(-1, *hu.shape[-2:])
    intercepts = -1024 - np.arange(len(stack))
    stored = (stack - intercepts[:, None, None]).astype("u2")
    defaults = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": uid.CTImageStorage if hu.ndim == 2 else uid.EnhancedCTImageStorage,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=[str(path)]),
        "SeriesInstanceUID": uid.generate_uid(entropy_srcs=[str(path.parent)]),
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "Modality": "CT",
        "PatientID": f"id-{path.parent.name}",
        "Rows": hu.shape[-2],
        "Columns": hu.shape[-1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 0,
        "PixelSpacing": [0.7, 0.7],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
    }
    if hu.ndim == 2:
        defaults |= {"ImagePositionPatient": [-10, -10, depth], "RescaleIntercept": -1024}
    else:
        depths = np.broadcast_to(depth, len(stack)) if np.ndim(depth) else range(len(stack))
        groups = [frame_groups(float(z), int(c)) for z, c in zip(depths, intercepts, strict=True)]
        defaults |= {"NumberOfFrames": len(stack), "PerFrameFunctionalGroupsSequence": groups}
    dataset = dataset_of(**defaults)
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    if syntax in CODECS:
        frames = [bytes(CODECS[syntax](frame)) for frame in stored]
        dataset.add_new("PixelData", "OB", encapsulate(frames, fragments, has_bot=False))
    elif syntax == uid.RLELossless:
        dataset.compress(syntax, stored.reshape(hu.shape), generate_instance_uid=False)
    else:
        order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
        dataset.add_new("PixelData", "OW", stored.astype(f"{order}u2").tobytes())
    for keyword, value in attributes.items():
        delattr(dataset, keyword) if value is None else setattr(dataset, keyword, value)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_series(folder, stack, names=None, **options):
    for i, image in enumerate(stack):
        write_dicom(folder / (names[i] if names else f"{i}.dcm"), image, 2.5 * i, **options)


def nifti_bytes(stack, dtype="<i2", slope=1, intercept=0, kind=nibabel.Nifti1Image, origin=0):
    header = kind.header_class(endianness=dtype[0])
    header.set_data_dtype(dtype)
    header.set_data_shape(stack.T.shape)
    header.set_sform(nibabel.affines.from_matvec(np.diag([0.5, 0.5, 2]), [0, 0, origin]), 1)
    header.set_slope_inter(slope, intercept)
    header.set_data_offset(header.single_vox_offset)
    return header.binaryblock + bytes(4) + ((stack - intercept) / slope).astype(dtype).tobytes()


def write_nifti(path, stack, **options):
    data = nifti_bytes(stack, **options)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)
    return path


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def write_png(path, hu, intercept=-1024, chunks=b""):
    data = bytes(imagecodecs.png_encode((hu - intercept).astype("u2")))
    if intercept:
        line = struct.pack(">iiBB", 0, 65535, 0, 2) + b"HU\0%d\x0065535" % intercept
        chunks += png_chunk(b"pCAL", b"CT\0" + line)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data[:33] + chunks + data[33:])
    return path


def write_tiff(path, hu, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, hu.astype("i2"), photometric="minisblack", **options)
    return path


def mutate(data, rng):
    """Cuts a file short or overwrites some of it, most often where its header is."""
    if data.startswith(b"\x1f\x8b") and rng.random() < 0.5:
        return gzip.compress(mutate(gzip.decompress(data), rng), 1)
    end = min(len(data), rng.choice([400, 2000, 8000, len(data)]))
    if rng.random() < 0.2:
        return data[: rng.randrange(end)]
    damaged = bytearray(data)
    for _ in range(rng.choice([1, 1, 4, 16])):
        at = rng.randrange(end)
        patch = rng.choice(
            [rng.randbytes(1), b"\xff\xff\xff\x7f", b"\0\0", b"\0\x20", b"\0\0\0\x06"]
        )
        damaged[at : at + len(patch)] = patch
    return bytes(damaged)
