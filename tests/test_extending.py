"""The package of docs/extending.md, installed as far as its entry points go."""

import re
import sys
import tomllib
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import photopsy


@pytest.fixture
def package(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs" / "extending.md").read_text("utf-8")
    for name, text in re.findall(r"^```[a-z ]+\n# (\S+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        (tmp_path / name).write_text(text, "utf-8")
    groups = tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]["entry-points"]
    about = tmp_path / "acme_photopsy-1.0.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Name: acme-photopsy\nVersion: 1.0\n")
    lines = [f"[{group}]\n{name} = {value}" for group, own in groups.items() for name, value in own.items()]
    (about / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


class Handle:
    wavelength_nm = np.arange(450, 950, 4)
    exposure_ms = 1
    reflectance = 1.0

    def grab(self):
        counts = 100 + 40 * self.exposure_ms * self.reflectance
        return np.full((50, 50, 125), min(counts, 4095), np.uint16)


def test_a_driver_from_another_package_calibrates_and_captures(package, cli, monkeypatch):
    handle = Handle()
    monkeypatch.setitem(sys.modules, "acme_sdk", SimpleNamespace(open=lambda serial: nullcontext(handle)))
    assert cli("doctor", "--rig", package / "rig.toml")["devices"] == {"camera": "Acme A17"}
    with photopsy.Session(package / "study", rig=package / "rig.toml") as session:
        session.calibrate(lambda step: setattr(handle, "reflectance", float(step.name == "white")))
        handle.reflectance = 0.4
        outcome = session.capture("S1", "L1")
    assert outcome.capture.status == "complete" and not outcome.capture.simulated
    assert np.nanmean(outcome.result.maps["reflectance"].array) == pytest.approx(0.4, abs=0.01)
    (package / "rig.toml").write_text((package / "rig.toml").read_text().replace('"acme"', '"other"'))
    assert "no installed package" in cli("doctor", "--rig", package / "rig.toml", status=2)["error"]


def test_a_modality_from_another_package_works_in_every_layer(package, cli):
    study = package / "study"
    cli("simulate", "thermal", study, "--subjects", 12, "--effect", 5)
    np.save(package / "image.npy", 300 + 2 * np.eye(8))
    imported = cli("import", "thermal", study, package / "image.npy", "--subject", "S", "--lesion", "L")
    assert imported["features"] == {"peak_k": 2}
    assert photopsy.evaluate("thermal", study, LogisticRegression()).auc > 0.9
    cli("report", study, "--out", package / "report.html", "--in-full", 1)
    assert "Thermography" in (package / "report.html").read_text("utf-8")
    assert "no classifier" in cli("train", "thermal", study, "--out", package / "model", status=2)["error"]
