import json
import subprocess
import sys

import numpy as np

import photopsy
from photopsy import Study


def test_a_study_from_the_command_line(toy, cli, tmp_path):
    study = tmp_path / "study"
    assert len(cli("simulate", toy, study, "--subjects", 3, "--seed", 1)["captures"]) == 3
    taken = cli("acquire", toy, study, "--subject", "007", "--lesion", "L1", "--simulate")
    assert (taken["status"], taken["decision"]) == ("complete", None)
    assert (study / taken["capture"] / "raw").is_dir()
    np.save(tmp_path / "stack.npy", np.ones((2, 4, 6), "uint16"))
    names = ("--subject", "007", "--lesion", "L2", "--date", "31 March 2026")
    imported = cli("import", toy, study, tmp_path / "stack.npy", *names)
    assert imported["captures"][0]["taken"].startswith("2026-03-31")
    assert [one["frames"] for one in cli("list", study, "--subject", "007")["captures"]] == [12, 2]
    assert cli("check", toy, study, "--simulate")["passed"]
    assert cli("verify", study)["intact"]
    cli("report", study, "--out", tmp_path / "report.html", "--in-full", 1)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "SIMULATED" in page and "Daily checks" in page and "http" not in page.replace("http-equiv", "")
    (study / taken["capture"] / "raw" / "c.3.0.0").unlink()
    assert [one["intact"] for one in cli("verify", study, status=1)["captures"]].count(False) == 1


def test_reprocessing_adds_and_one_bad_capture_stops_no_other(toy, cli, tmp_path):
    first, second = photopsy.simulate(toy, tmp_path, subjects=2)
    (first.folder / "raw" / "c.0.0.0").write_bytes(b"ruined")
    done = cli("process", tmp_path, "--set", "scale=2", status=1)
    assert (list(done["failed"]), done["computed"]) == ([first.path], [second.path])
    again = Study(tmp_path).capture(second.path)
    old, new = (again.result(key=entry["id"]).features["mean"] for entry in again.results)
    assert new == 2 * old
    assert second.path in cli("process", tmp_path)["current"]


def test_bad_input_exits_2_with_its_cause(toy, cli, tmp_path):
    study = tmp_path / "study"
    assert "no study" in cli("list", study, status=2)["error"]
    assert "unknown modality" in cli("simulate", "mri", study, "--subjects", 1, status=2)["error"]
    assert "--simulate" in cli("acquire", toy, study, "--subject", "S", "--lesion", "L", status=2)["error"]
    assert "cannot be read" in cli("doctor", "--rig", tmp_path / "none.toml", status=2)["error"]
    assert not study.exists()


def test_users_text_stays_text_in_the_report(toy, tmp_path):
    (capture,) = photopsy.simulate(toy, tmp_path / "study", subjects=1)
    capture.lesion_node.add_label("<script>alert(1)</script> {{ 7*7 }}")
    page = photopsy.report(tmp_path / "study", tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;alert(1)&lt;/script&gt; {{ 7*7 }}" in page


def test_a_usage_error_still_gives_one_json_document():
    done = subprocess.run(
        [sys.executable, "-m", "photopsy", "list", "--json"], capture_output=True, text=True
    )
    assert done.returncode == 2 and "study" in json.loads(done.stdout)["error"].lower()


def test_a_command_error_gives_only_one_json_document(tmp_path):
    command = [sys.executable, "-m", "photopsy", "list", tmp_path / "none", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "no study" in json.loads(done.stdout)["error"]
    assert "Traceback" not in done.stderr


def test_help_loads_no_heavy_library():
    script = "import sys, photopsy.app.cli as cli; cli.build(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "torch", "PySide6", "pyvisa", "pydantic"} & set(loaded.split())
