"""The dermoscope's sequence, with each digitizer, against emulators that know where the beam really was."""

import re
import time
from contextlib import ExitStack
from pathlib import Path
from threading import Event

import numpy as np
import pytest

from photopsy.acquisition.instrument import CAPTURE
from photopsy.data.errors import DeviceError, InputError, SafetyError
from photopsy.data.maflim import Layout
from photopsy.sim.devices.faults import DROP, GARBAGE, POWER_CYCLE, TIMEOUT, frames_of
from photopsy.sim.maflim import detector
from photopsy.workflows.doctor import doctor
from photopsy.workflows.emulation import connect, emulate, load_rig

both = pytest.mark.parametrize("kind", ["ni", "tektronix"])
SIZE = 20


@pytest.fixture
def dermoscope(rigged, monkeypatch):
    """In place of skin, a record's first three samples tell its row, its column and its start."""

    def places(state, *, rows, columns, samples, start_ns, **_):
        volts = np.zeros((rows * columns, samples), "f4")
        if not state.get("blocked"):
            volts[:, :2] = 0.02 + 0.02 * np.stack(np.divmod(np.arange(rows * columns), columns), axis=1)
            volts[:, 2] = start_ns + 9.6
        return volts

    monkeypatch.setattr(detector, "scene_volts", places)
    return lambda kind="ni", **more: rigged("maflim", {"size": SIZE, "digitizer": kind}, **more)


def volts_of(header, frames):
    layout = Layout.of(header)
    codes = np.concatenate([frame.array for frame in frames])
    return layout.polarity * (codes * layout.volts_per_code + layout.volts_at_zero)


def places_of(header, frames):
    return np.rint(volts_of(header, frames)[:, :2] / 0.02 - 1).astype(int).tolist()


SERPENTINE = [[row, SIZE - 1 - step if row % 2 else step] for row in range(SIZE) for step in range(SIZE)]


@both
@pytest.mark.parametrize("realtime", [False, True])
def test_each_record_is_of_its_own_pixel_and_has_its_own_start(dermoscope, kind, realtime):
    taken = dermoscope(kind, realtime=realtime).run()
    assert places_of(taken.header, taken.frames) == SERPENTINE
    start_ns = np.concatenate([frame.facts["start_ns"] for frame in taken.frames])
    assert np.ptp(start_ns) > 0.25
    assert volts_of(taken.header, taken.frames)[:, 2] == pytest.approx(start_ns + 9.6, abs=2e-3)


@pytest.mark.parametrize(("kind", "dt_ns", "samples"), [("ni", 0.4, 480), ("tektronix", 0.32, 600)])
def test_the_header_holds_the_rate_that_the_device_chose(dermoscope, kind, dt_ns, samples):
    layout = Layout.of(dermoscope(kind).instrument.prepare(CAPTURE, None))
    assert (layout.dt_ns, layout.samples) == (dt_ns, samples)


def test_a_lag_that_the_rig_file_leaves_out_displaces_pixels(dermoscope):
    taken = dermoscope(scanner={"lag_us": 0}).run()
    assert places_of(taken.header, taken.frames)[5] == [0, 3]


@both
def test_a_signal_past_the_range_lies_on_the_code_limit(dermoscope, kind):
    taken = dermoscope(kind, digitizer={"range_v": 0.2}).run()
    codes = np.concatenate([frame.array for frame in taken.frames])[:, 0]
    clipped = codes <= Layout.of(taken.header).code_limits[0]
    assert clipped[9 * SIZE :].all()  # 0.2 V and more, where the range ends at 0.18 V
    assert not clipped[: 8 * SIZE].any()


@both
def test_no_light_reaches_the_digitizer_through_a_closed_shutter(dermoscope, kind, monkeypatch):
    rig = dermoscope(kind)
    monkeypatch.setattr(rig.instrument.shutter, "open", lambda timer_s: None)
    monkeypatch.setattr(rig.instrument.shutter, "finish", lambda until: None)
    taken = rig.run()
    assert np.abs(volts_of(taken.header, taken.frames)).max() < 2e-3


@both
def test_the_shutter_closes_before_records_are_transferred(dermoscope, kind, monkeypatch):
    rig = dermoscope(kind)
    fetch, lit = rig.instrument.digitizer.fetch, []
    monkeypatch.setattr(
        rig.instrument.digitizer,
        "fetch",
        lambda *span: lit.append(rig.scene.state()["light_on"]) or fetch(*span),
    )
    rig.run()
    assert lit == [False, False]


def test_the_ni_digitizer_delivers_while_it_acquires_and_a_stop_books_only_the_dose_given(dermoscope):
    rig = dermoscope(realtime=True, scan={"size": 307}, light={"pulse_rate_hz": 3000})  # 31 s
    rig.instrument.prepare(CAPTURE, None)
    stop = Event()
    frames = rig.instrument.frames(stop)
    next(frames)
    assert rig.scene.state()["light_on"]
    stop.set()
    assert not list(frames)
    opened_at, closed_at = rig.scene.state()["light_span"]
    given = 10 / 74.82 * 1000 * (closed_at - opened_at)
    assert given <= rig.instrument.last_dose_j_m2 < rig.instrument.exposure().dose_j_m2 / 2


@both
@pytest.mark.parametrize("pulse", [0, 200, 250, 399])
def test_a_missed_pulse_fails_the_run_before_a_frame_with_a_gap_is_delivered(dermoscope, kind, pulse):
    rig = dermoscope(kind)
    header = rig.instrument.prepare(CAPTURE, None)
    rig.set_timeouts(0.3)
    rig.scene.update(missed_pulse=pulse)
    rig.scene.inject(frames_of("laser"), DROP)
    frames = []
    with pytest.raises(DeviceError, match=r"399 of 400 laser pulses"):
        frames.extend(rig.instrument.frames(Event()))
    if frames and pulse:  # the very first pulse leaves no gap: only the count at the end shows it
        places = places_of(header, frames)
        assert places == SERPENTINE[: len(places)]


def test_a_gap_in_the_timestamps_ends_a_run_at_once(dermoscope):
    rig = dermoscope(realtime=True, scan={"size": 307}, light={"pulse_rate_hz": 3000})
    rig.scene.update(missed_pulse=307)
    rig.scene.inject(frames_of("laser"), DROP)
    with pytest.raises(DeviceError, match="pulse was missed after pixel 307"):
        rig.run()
    assert not rig.scene.state()["light_on"]


def test_a_slow_consumer_neither_lengthens_the_exposure_nor_spoils_the_capture(dermoscope):
    rig = dermoscope(realtime=True, scan={"size": 37}, shutter={"margin_s": 2})
    header = rig.instrument.prepare(CAPTURE, None)
    frames = rig.instrument.frames(Event())
    taken = [next(frames)]
    while rig.scene.state()["light_on"]:
        time.sleep(0.02)
    taken += frames
    assert len(taken) == header.frames
    assert volts_of(header, taken)[:, 0].min() > 0.01


def test_a_scan_that_outlasts_the_timer_is_not_passed_off_as_whole(dermoscope, monkeypatch):
    rig = dermoscope(shutter={"margin_s": 0.3})
    start = rig.instrument.scanner.start
    monkeypatch.setattr(rig.instrument.scanner, "start", lambda: (time.sleep(0.45), start()))
    with pytest.raises(DeviceError, match="shutter: it"):
        rig.run()


def test_a_shutter_that_loses_power_during_the_scan_fails_the_run(dermoscope, monkeypatch):
    rig = dermoscope()
    start = rig.instrument.scanner.start
    monkeypatch.setattr(
        rig.instrument.scanner, "start", lambda: (start(), rig.scene.inject("shutter", POWER_CYCLE))
    )
    rig.set_timeouts(0.3)
    with pytest.raises(DeviceError, match="shutter"):
        rig.run()


def test_a_scanner_failure_is_booked_as_a_stalled_beam(dermoscope):
    rig = dermoscope(realtime=True, scan={"size": 307}, light={"pulse_rate_hz": 3000})
    rig.instrument.prepare(CAPTURE, None)
    rig.scene.inject("scanner", GARBAGE, after=4)
    with pytest.raises(DeviceError, match="scanner"):
        list(rig.instrument.frames(Event()))
    opened_at, closed_at = rig.scene.state()["light_span"]
    assert rig.instrument.last_dose_j_m2 >= 10 / 9.622 * 1000 * (closed_at - opened_at)


def test_a_shutter_that_never_answers_again_is_booked_at_its_bound(dermoscope, monkeypatch):
    rig = dermoscope()
    start = rig.instrument.scanner.start

    def start_and_go_silent():
        start()
        rig.set_timeouts(0.02)
        rig.scene.inject("shutter", TIMEOUT, times=1000)

    monkeypatch.setattr(rig.instrument.scanner, "start", start_and_go_silent)
    with pytest.raises(SafetyError, match="switch off by hand"):
        rig.run()
    rig.scene.inject("shutter", TIMEOUT, times=0)
    assert rig.instrument.light_on
    assert rig.instrument.last_dose_j_m2 == rig.instrument.exposure().bound_j_m2


def test_a_scan_of_the_usual_size_gives_the_worked_dose(rigged):
    instrument = rigged("maflim", {}, shutter={"margin_s": 0.5}).instrument
    instrument.prepare(CAPTURE, None)
    assert instrument.exposure().dose_j_m2 == pytest.approx(262, abs=0.5)
    assert instrument.exposure().bound_j_m2 == pytest.approx(2037 * 2.471 / 1.96, rel=1e-3)


@pytest.fixture
def content():
    with emulate("maflim", options={"size": SIZE, "digitizer": "tektronix"}) as bench:
        yield bench.rig


def test_one_emulator_marks_the_capture_simulated_whatever_the_rig_file_says(dermoscope):
    rig = dermoscope()
    rig.instrument.rig = rig.instrument.rig.model_copy(update={"simulated": False})
    assert rig.instrument.prepare(CAPTURE, None).simulated


def test_one_error_names_every_absent_device(content):
    with emulate("maflim", options={"digitizer": "tektronix"}) as stopped:
        pass
    absent = stopped.rig | {"scene_port": content["scene_port"]}
    absent["scanner"] = absent["scanner"] | {"outputs": "Dev7/ao0:1"}
    with pytest.raises(DeviceError) as caught, ExitStack() as stack:
        connect(*load_rig(absent), stack)
    assert [line.split(":")[0] for line in str(caught.value).splitlines()] == [
        "shutter",
        "scanner",
        "digitizer",
    ]


@pytest.mark.parametrize(
    ("table", "change", "named"),
    [
        ("digitizer", {"kind": "keysight"}, 'kind must be "ni" or "tektronix"'),
        ("digitizer", {"rnage_v": 1}, "rnage_v: unknown key"),
        ("digitizer", {"channel": 2}, "must differ"),
        ("light", {"lit_area_mm2": 750}, "understate the dose"),
        ("light", {"power_mw": 0}, "light.power_mw"),
        ("scan", {"size": 100_000}, "scan.size"),
        ("scanner", {"volts_per_mm": 5}, "limit_v"),
    ],
)
def test_a_wrong_rig_is_refused_by_name(content, table, change, named):
    with pytest.raises(InputError, match=named):
        doctor(content | {table: content[table] | change})


def test_the_rig_file_in_the_guide_is_valid(tmp_path):
    guide = (Path(__file__).parents[2] / "docs" / "rigs.md").read_text("utf-8")
    whole, oscilloscope = re.findall(r"```toml\n(.*?)```", guide, re.DOTALL)
    for text, kind in ((whole, "ni"), (whole.partition("[digitizer]")[0] + oscilloscope, "tektronix")):
        (tmp_path / "rig.toml").write_text(text, "utf-8")
        assert load_rig(tmp_path / "rig.toml")[1].digitizer.kind == kind


def test_letter_case_and_quotes_in_the_digitizers_table_do_not_matter(content):
    assert (
        doctor(content | {"digitizer": content["digitizer"] | {"kind": "Tektronix", "polarity": "-1"}})[
            "light"
        ]
        == "off"
    )
