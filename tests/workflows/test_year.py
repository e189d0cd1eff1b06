"""A simulated maFLIM study meets everything that a year brings."""

import numpy as np

import photopsy
from photopsy import Session, Study

SMALL = {"size": 32}


def files(root):
    return [path for path in root.rglob("*") if path.is_file()]


def test_a_year_of_a_study(cli, tmp_path):
    cart, lab, model = tmp_path / "cart", tmp_path / "lab", tmp_path / "model.safetensors"
    cohort = photopsy.simulate("maflim", lab, subjects=14, seed=3, options=SMALL)
    cli("train", "maflim", lab, "--out", model, "--set", "folds=0")
    cli("blind", cart)
    cli("blind", lab)

    with Session(cart, "maflim", simulate=True, model=model, options=SMALL) as session:
        assert session.check()["passed"]
        shown = []
        misfiled = session.capture("P1", "L1", on_update=lambda update: shown.append(update.decision))
        leaver = session.capture("LEAVER", "L1").capture
        session.bench.scene.update(irf_drift_ns=0.2)
        assert not session.check()["passed"]
        drifted = session.capture("P3", "L1").capture
    assert {decision.reason for decision in [*shown, misfiled.decision]} == {"the study is blinded"}

    moved = cli("amend", cart, misfiled.capture.path, "--subject", "P2", "--reason", "wrong chart")["capture"]
    assert len(cli("merge", cart, lab)["copied"]) == 3

    inbox = tmp_path / "vendor" / "P4" / "L1"
    inbox.mkdir(parents=True)
    counts = np.random.default_rng(0).poisson(500 * np.exp(-np.arange(128) / 20), (4, 4, 128))
    np.save(inbox / "scan.npy", counts)
    watching = (
        "watch",
        "maflim",
        lab,
        inbox.parents[1],
        "--once",
        "--settle-s",
        0,
        "--single-shot",
        "--model",
        model,
    )
    watching += ("--dt-ns", 0.1, "--set", "axes=y,x,t")
    assert [len(cli(*watching)["captures"]) for _ in range(2)] == [1, 0]

    assert {one["label"] for one in cli("classify", lab, "--model", model)["decisions"]} == {None}
    assert {one["decision"]["probabilities"] for one in cli("list", lab)["captures"]} == {None}
    assert "blinded" in cli("evaluate", "maflim", lab, status=2)["error"]
    page = photopsy.report(lab, tmp_path / "report.html", subject="P2", in_full=1).read_text("utf-8")
    assert "blinded" in page and "Daily checks" in page and "probabilities" not in page

    cli("unblind", lab, "--reason", "histopathology is in", "--operator", "statistician")
    study = Study(lab)
    assert [one["operator"] for one in study.record["history"] if one["action"] == "unblind"] == [
        "statistician"
    ]
    assert study.capture(moved).decision(bedside=True).reason != "the study is blinded"
    assert "daily check" in study.capture(drifted.path).decision(bedside=True).reason

    rows = [
        f"{one.subject},{one.lesion},{one.diagnosis},{'FM'[at // 2 % 2]}" for at, one in enumerate(cohort)
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["subject,lesion,label,sex", *rows]))
    cli("label", lab, tmp_path / "labels.csv")
    cli("amend", lab, cohort[0].path, "--exclude", "--reason", "blurred")
    evaluation = photopsy.evaluate("maflim", lab, options={"folds": 3})
    counted = {case.name for case in evaluation.cohort.cases}
    assert cohort[0].path not in counted and len(counted) > 20
    assert "sex" in str(evaluation.summary["subgroups"])

    trained = cohort[-1].subject
    erased = {
        path.read_bytes()
        for name in (trained, "LEAVER")
        for path in files(lab / name)
        if "raw/c." in path.as_posix()
    }
    assert [one["path"] for one in cli("withdraw", lab, "--subject", trained, "--yes")["models"]] == [
        str(model)
    ]
    assert cli("withdraw", lab, "--subject", "LEAVER", "--yes")["models"] == []
    cli("unblind", cart, "--reason", "histopathology is in")
    assert cli("merge", cart, lab)["withdrawn"] == 1
    for path in files(lab):
        data = path.read_bytes()
        assert data not in erased
        assert not any(
            name.encode() in data + bytes(path) for name in (trained, "LEAVER", leaver.folder.name)
        )
    assert cli("verify", lab)["intact"]
