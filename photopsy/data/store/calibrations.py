"""The study's calibrations, each in a folder named by a hash of what it holds."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import xxhash

from photopsy.data.errors import StoreError
from photopsy.data.records import Calibration, Json, Result
from photopsy.data.store.documents import fingerprint, members, plain, read_group
from photopsy.data.store.results import read_result, write_result

CALIBRATIONS = "_calibrations"


class Calibrations:
    def __init__(self, root: Path) -> None:
        self.folder = root / CALIBRATIONS

    def add(self, calibration: Calibration, **provenance: object) -> str:
        arrays = {
            name: (array.shape, array.dtype.name, xxhash.xxh3_128_hexdigest(np.asarray(array).tobytes()))
            for name, array in calibration.arrays.items()
        }
        key = fingerprint(arrays, calibration.values, calibration.settings, provenance)
        as_result = Result(
            curves=calibration.arrays, settings=calibration.values, domain=calibration.settings
        )
        write_result(self.folder / key, as_result, **provenance)
        return key

    def __getitem__(self, key: str) -> Calibration:
        stored = read_result(self.folder / key)
        return Calibration(stored.curves, stored.settings, stored.domain)

    def describe(self, key: str) -> Json:
        """Its `id` and `settings`, and for a rig's: `modality`, `rig`, `devices` and when it was `made`."""
        record = read_group(self.folder / key)
        return {"id": key, "settings": record["domain"]} | record["provenance"]

    def of_rig(self, modality: str, rig: str) -> list[Json]:
        """Descriptions of one rig's calibrations, newest first.

        A damaged one may have replaced any made before it, so those go with it; calibrating again is enough.
        """
        found, since = [], ""
        for key in members(self.folder):
            try:
                found.append(self.describe(key))
            except StoreError:
                since = max(since, plain(datetime.fromtimestamp((self.folder / key).stat().st_mtime, UTC)))
        own = [entry for entry in found if (entry.get("modality"), entry.get("rig")) == (modality, rig)]
        return sorted((one for one in own if one["made"] > since), key=lambda one: one["made"], reverse=True)
