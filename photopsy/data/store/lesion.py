"""What is known of a lesion apart from its captures: its site, labels, covariates and ultraviolet dose."""

import secrets
from collections.abc import Callable, Mapping
from datetime import date, datetime

from photopsy.data.records import Json
from photopsy.data.store.documents import now, read_group
from photopsy.data.store.node import Node, event

NEW_LESION: Json = {"labels": [], "covariates": {}, "history": [], "doses": {}}


class Lesion(Node):
    @property
    def subject(self) -> str:
        return self.folder.parent.name

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def covariates(self) -> dict[str, str]:
        """Such as `body_site`, `skin_type`, `sex`, `age_band` and `clinical_diagnosis`."""
        return self.record["covariates"]

    def set_covariates(self, values: Mapping[str, str], operator: str | None = None) -> None:
        if any(self.covariates.get(key) != value for key, value in values.items()):
            with self.editing() as record:
                record["covariates"].update(values)
                record["history"].append(event("covariates", operator, values=values))

    @property
    def labels(self) -> list[Json]:
        """Every label ever given, oldest first. A later one corrects an earlier one of the same `date`."""
        return self.record["labels"]

    def current_labels(self) -> dict[str | None, str]:
        """Diagnoses by the ISO date from which each holds; None for one that holds throughout."""
        return {label["date"]: label["diagnosis"] for label in self.labels}

    def add_label(
        self, diagnosis: str, day: date | None = None, operator: str | None = None, reason: str | None = None
    ) -> bool:
        """Returns False, and adds nothing, if that is already the label."""
        since = day.isoformat() if day else None
        if self.current_labels().get(since) == diagnosis:
            return False
        with self.editing() as record:
            record["labels"].append(event("label", operator, reason, diagnosis=diagnosis, date=since))
        return True

    def diagnosis_on(self, day: date) -> str | None:
        labels = self.current_labels()
        begun = [since for since in labels if since is not None and since <= day.isoformat()]
        return labels.get(max(begun, default=None))

    def dose_j_m2(self, window_s: float) -> float:
        """The dose of the last `window_s`. One dated in the future, as after a clock change, counts too."""
        return sum(
            dose["j_m2"]
            for dose in read_group(self.folder)["doses"].values()
            if (now() - datetime.fromisoformat(dose["time"])).total_seconds() < window_s
        )

    def reserve_dose(self, bound_j_m2: float, window_s: float, check: Callable[[float], None]) -> str:
        """Pass the dose so far to `check`, then log the most that a run can give: a kill leaves that."""
        key = secrets.token_hex(6)
        with self.editing() as record:
            check(self.dose_j_m2(window_s))
            record["doses"][key] = {"start": now(), "time": now(), "j_m2": bound_j_m2}
        return key

    def settle_dose(self, key: str, j_m2: float) -> None:
        with self.editing() as record:
            record["doses"][key].update(time=now(), j_m2=j_m2)
