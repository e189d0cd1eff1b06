"""The settings command: what `--set` takes."""

from photopsy.app.output import ModalityArgument, Reply, table


def settings(modality: ModalityArgument) -> Reply:
    """List a modality's settings, for --set."""
    from photopsy.classify.protocol import Protocol
    from photopsy.data.options import Options
    from photopsy.modalities.modality import load_modality

    chosen = load_modality(modality)
    kinds: dict[str, type[Options]] = {
        "analysis (acquire, import, process, simulate)": chosen.analysis.options,
        "details of a capture (acquire, import)": chosen.details,
        "import": chosen.importer.options,
        "simulator (simulate, emulate, --simulate)": chosen.simulator.options,
        "train, evaluate": Protocol,
        **{f"--classifier {one.name}": one.options for one in chosen.classifiers},
    }
    groups = {
        title: {
            name: {
                "default": None if field.is_required() else field.default,
                "description": field.description,
            }
            for name, field in kind.model_fields.items()
        }
        for title, kind in kinds.items()
        if kind.model_fields or title.startswith("--classifier")
    }
    tables = [
        f"{title}\n"
        + table(["  key", "default", ""], ([f"  {name}", *one.values()] for name, one in group.items()))
        for title, group in groups.items()
    ]
    return Reply(groups, "\n\n".join(tables))
