"""The left of the window: the instrument, the lesion's form, and the state of the devices."""

import html
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from photopsy.app.console.state import Phase, Place, State
from photopsy.app.console.theme import Card, Label, button, column, row, scrolling
from photopsy.app.console.visit import Visit
from photopsy.data.errors import PhotopsyError

_PAIRED = ("cheek", "ear", "shoulder", "upper arm", "forearm", "hand", "thigh", "lower leg", "foot")
SITES = (
    *("scalp", "forehead", "nose", "lip", "neck", "chest", "abdomen", "upper back", "lower back", "cervix"),
    *(f"{side} {part}" for part in _PAIRED for side in ("left", "right")),
)


def choice(items: Sequence[str] = (), hint: str = "") -> QComboBox:
    """A list that can be typed in. It completes nothing: S1 must not become S10."""
    box = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setCompleter(None)  # type: ignore[arg-type]
    box.addItems(items)
    box.setCurrentIndex(-1)
    if edit := box.lineEdit():
        edit.setPlaceholderText(hint)
    return box


def _field(name: str, widget: QWidget) -> object:
    label = Label(name, "quiet", rigid=True)
    label.setFixedWidth(62)
    return row(label, (widget, 1), gap=4)


class LesionForm(QWidget):
    """Open only while no lesion is chosen, so that it can never differ from the one being captured."""

    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self._visit = visit
        self._subjects: tuple[str, ...] = ()
        self._sites: dict[str, str] = {}  # of the typed subject's lesions
        self._chosen: Place | None = None
        self.subject, self.lesion, self.site = choice(hint="pseudonym"), choice(), choice(SITES)
        self.subject.currentTextChanged.connect(self._list_lesions)
        self.lesion.currentTextChanged.connect(lambda name: self.site.setEditText(self._sites.get(name, "")))
        fields = zip(("Subject", "Lesion", "Body site"), (self.subject, self.lesion, self.site), strict=True)
        self.setLayout(column(*itertools.starmap(_field, fields), gap=4))

    @property
    def place(self) -> Place:
        return Place(*(box.currentText().strip() for box in (self.subject, self.lesion, self.site)))

    def action_text(self) -> str:
        """Says when something new is made, which shows up a mistyped name."""
        place = self.place
        if self._visit.state.station.review_only or not place.subject or place.lesion in self._sites:
            return "Open lesion"
        return "Add lesion" if place.subject in self._subjects else "Add subject"

    def _list_lesions(self, *_: object) -> None:
        state, self._sites = self._visit.state, {}
        if state.study is not None and self.place.subject in self._subjects:
            with suppress(PhotopsyError):  # choosing the lesion says what is wrong with it
                lesions = state.study.lesions(self.place.subject)
                self._sites = {one.name: one.covariates.get("body_site", "") for one in lesions}
        self.lesion.clear()
        self.lesion.addItems(list(self._sites))
        if not state.station.review_only:
            taken = {name.casefold() for name in self._sites}
            self.lesion.setEditText(next(f"L{n}" for n in itertools.count(1) if f"l{n}" not in taken))

    def show_state(self, state: State) -> None:
        place = state.place
        relisted = state.subjects != self._subjects
        if relisted:
            typed, self._subjects = self.subject.currentText(), state.subjects
            self.subject.clear()
            self.subject.addItems(state.subjects)
            self.subject.setEditText(typed)
        if place is not None and (relisted or place != self._chosen):
            self.subject.setEditText(place.subject)
            self.lesion.setEditText(place.lesion)
            self.site.setEditText(place.site)
        elif place is None and self._chosen is not None:
            self._list_lesions()
        self._chosen = place
        opening = state.phase is Phase.LESION and not self.isEnabled()
        self.setEnabled(state.phase is Phase.LESION)
        if opening:
            (self.lesion if self.place.subject else self.subject).setFocus()


class DetailsForm(QWidget):
    """What the modality asks the operator to record with a capture."""

    def __init__(self) -> None:
        super().__init__()
        self.edits: dict[str, QLineEdit] = {}
        self._rows: dict[str, QWidget] = {}
        self._for: object = None
        self._box = column(gap=4)
        self.setLayout(self._box)

    @property
    def values(self) -> dict[str, str]:
        return {name: text for name, edit in self.edits.items() if (text := edit.text().strip())}

    def show_state(self, state: State) -> None:
        fields = {} if state.station.review_only else state.station.modality.details.model_fields
        if (state.station, state.place) != self._for:
            self._for = state.station, state.place
            for name in (name for name in fields if name not in self.edits):
                self.edits[name], self._rows[name] = QLineEdit(), QWidget()
                self.edits[name].setToolTip(fields[name].description or "")
                label = Label(name.replace("_", " ").capitalize(), "quiet")
                self._rows[name].setLayout(row((label, 5), (self.edits[name], 3), gap=4))
                self._box.addWidget(self._rows[name])
            for name, edit in self.edits.items():
                edit.clear()
                self._rows[name].setVisible(name in fields)
        self.setEnabled(state.place is not None and state.doing is None and state.pending is None)


class SidePanel(Card):
    def __init__(self, visit: Visit, open_study: Callable[[], None]) -> None:
        super().__init__()
        self._visit = visit
        self.instrument = QComboBox()
        self.instrument.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.instrument.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.instrument.addItems([station.title for station in visit.stations])
        self.instrument.activated.connect(lambda at: visit.use(visit.stations[at]))
        self.form, self.details = LesionForm(visit), DetailsForm()
        self.change = button("Change lesion", visit.next_lesion)
        self.devices, self.calibration, self.check = Label(wrap=True), Label(), Label()
        self.calibrate, self.run_check = button("Calibrate", visit.calibrate), button("Check", visit.check)
        self.train = button("Train a practice model", visit.train)
        self.report = button("", lambda: visit.report(self.form.place.subject))
        self.study = button("Open another study…", open_study)
        self._rig = QWidget()
        upkeep = row(self.calibrate, self.run_check, gap=4)
        self._rig.setLayout(
            column(Label("DEVICES", "heading"), self.devices, self.calibration, self.check, upkeep, gap=4)
        )
        parts = QWidget()
        instrument = column(Label("INSTRUMENT", "heading"), self.instrument, gap=4)
        lesion = column(Label("LESION", "heading"), self.form, self.details, self.change, gap=4)
        parts.setLayout(column(instrument, lesion, self._rig, None, gap=14))
        self.setLayout(column((scrolling(parts), 1), self.train, self.report, self.study, gap=4, margin=10))
        self.setFixedWidth(276)
        self.form.subject.currentTextChanged.connect(lambda _: self._offer_report(visit.state))

    def _offer_report(self, state: State) -> None:
        known = self.form.place.subject in state.subjects
        self.report.setText("Writing the report…" if state.reporting else "Report of the visit")
        self.report.setEnabled(known and state.doing is None and not state.reporting)

    def show_state(self, state: State) -> None:
        free, due = state.doing is None and state.pending is None, state.due
        self.instrument.setCurrentIndex(self._visit.stations.index(state.station))
        self.form.show_state(state)
        self.details.show_state(state)
        self._offer_report(state)
        for widget in (self.instrument, self.study, self.train):
            widget.setEnabled(free)
        self.change.setEnabled(free and state.place is not None)
        self.calibrate.setEnabled(free and due is not None)
        self.run_check.setEnabled(free and due is not None and not due.calibration)
        self.train.setVisible(self._visit.practice is not None and not state.has_model)
        self.study.setVisible(self._visit.practice is None and state.study is not None)
        self._rig.setVisible(state.study is not None and not state.station.review_only)
        if state.devices is None:
            self.devices.say(*(("Connecting…", "plain") if state.doing else ("✕  Not connected", "error")))
        else:
            self.devices.say("\n".join(f"✓  {role.capitalize()}" for role in state.devices))
        self.devices.setToolTip(
            "".join(f"<p>{html.escape(name)}</p>" for name in (state.devices or {}).values())
        )
        for label, name, why in (
            (self.calibration, "Calibration", due and due.calibration),
            (self.check, "Daily check", due and due.check),
        ):
            label.setVisible(due is not None)
            label.say(*((f"!   {name} is due", "warning") if why else (f"✓  {name}", "plain")))
