"""Exports are read back by readers that are not ours."""

import csv

import ngff_zarr
import numpy as np
import pytest
import spectral
import tifffile
import zarr
from ome_zarr_models.v05.image import Image
from phasorpy.io import phasor_from_ometiff

import photopsy
from photopsy.data.formats import ome_tiff
from photopsy.data.records import Map
from photopsy.modalities.modality import load_modality

SMALL = {"maflim": {"size": 32}, "gated": {"size": 16}, "hsi": {}}


@pytest.fixture(scope="module", params=SMALL)
def capture(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    first, *others = photopsy.simulate(request.param, folder, subjects=1, options=SMALL[request.param])
    for other in others:
        photopsy.amend(folder, other, subject="other", reason="one capture is enough here")
    return first


def exported(capture, cli, out, kind):
    cli("export", capture.root, "--out", out, "--format", kind, "--subject", capture.subject)
    images = {"measurement": load_modality(capture.modality).measurement(capture.recording())}
    for name, image in (images | capture.result().maps).items():
        order = [image.axes.index(axis) for axis in "tczyx" if axis in image.axes]
        yield out / capture.path / name, image, np.transpose(image.array, order)


def test_ome_zarr(capture, cli, tmp_path):
    for stem, image, expected in exported(capture, cli, tmp_path / "out", "ome-zarr"):
        Image.from_zarr(zarr.open_group(f"{stem}.ome.zarr", mode="r"))
        read = ngff_zarr.from_ngff_zarr(f"{stem}.ome.zarr").images[0]
        np.testing.assert_array_equal(read.data.compute(), expected)
        assert read.scale["x"] == pytest.approx(image.pixel_um[-1])


def test_ome_tiff_and_its_phasors(capture, cli, tmp_path):
    for stem, image, expected in exported(capture, cli, tmp_path / "out", "ome-tiff"):
        with tifffile.TiffFile(f"{stem}.ome.tif") as file:
            np.testing.assert_array_equal(file.asarray(), expected.squeeze())
            pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert pixels["PhysicalSizeX"] == pytest.approx(image.pixel_um[-1])
    result = capture.result()
    if capture.modality != "hsi":
        _, g, s, about = phasor_from_ometiff(stem.with_name("phasors_1.ome.tif"))
        for read, name in ((g, "phasor_g"), (s, "phasor_s")):
            np.testing.assert_array_equal(read, result.maps[name].array.reshape(-1, *g.shape)[0])
        assert about["frequency"] == pytest.approx(np.ravel(result.settings["phasor_mhz"])[0])


@pytest.mark.filterwarnings("ignore:Image data contains NaN")
def test_envi(capture, cli, tmp_path):
    for stem, _, expected in exported(capture, cli, tmp_path / "out", "envi"):
        read = spectral.envi.open(f"{stem}.hdr", f"{stem}.raw").open_memmap(interleave="bsq")
        np.testing.assert_array_equal(read, expected.reshape(read.shape))


def test_csv(capture, cli, tmp_path):
    cli("export", capture.root, "--out", tmp_path / "features.csv")
    with (tmp_path / "features.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = [row for row in csv.DictReader(file) if row["subject"] == capture.subject]
    features = capture.result().features
    assert features and {name: float(row[name]) for name in features} == pytest.approx(features)


def test_a_volume_is_written_to_tiff_in_bands(tmp_path, monkeypatch):
    monkeypatch.setattr(ome_tiff, "BAND_BYTES", 200)
    volume = np.arange(5 * 7 * 6, dtype="u2").reshape(5, 7, 6)
    ome_tiff.write(tmp_path / "v.ome.tif", Map(volume, "yzx", pixel_um=(10, 2, 5)), "<b> & 患者")
    with tifffile.TiffFile(tmp_path / "v.ome.tif") as file:
        np.testing.assert_array_equal(file.asarray(), volume.transpose(1, 0, 2))
        assert tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]["PhysicalSizeZ"] == 2
