"""`fracas learn`."""

import json
from typing import Annotated

from typer import Exit, Option

from fracas.commands.options import (
    ConfigOption,
    DataOption,
    JsonOption,
    ModelOption,
    VerifierOption,
    settings_from,
)
from fracas.errors import ConfigError


def learn(
    camera: Annotated[str | None, Option("--camera", help="The camera to adapt.")] = None,
    config: ConfigOption = None,
    apply: Annotated[bool, Option("--apply", help="Put the change in force.")] = False,
    undo: Annotated[bool, Option("--undo", help="Take back the latest change.")] = False,
    model: ModelOption = None,
    verifier: VerifierOption = None,
    data: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Teach the verifier one camera's false alarms, from verdicts and trials."""
    from fracas.calibration.adaptation_store import AdaptationStore
    from fracas.evidence.verdicts import read_verdicts
    from fracas.tuning.store import TuningStore

    if apply and undo:
        raise ConfigError("Give --apply or --undo, not both.")
    settings = settings_from(config, model=model, verifier=verifier, data=data)
    if config:
        tuning = settings.tuning(settings.load_model(), settings.camera(camera))
    elif camera:
        tuning = settings.tuning(settings.load_model(), None, camera)
    else:
        raise ConfigError("Name a camera with --camera, or give --config.")
    head = tuning.require_head()
    store = AdaptationStore(settings.data)
    if undo:
        head.undo(store)
        message = f"The latest change to {tuning.name} is undone."
        print(json.dumps({"camera": tuning.name, "undone": True}) if as_json else message)
        return
    tuning.load(TuningStore(settings.data))
    verdicts = read_verdicts(settings.data, tuning.name)
    adaptation = head.fit(store, verdicts.false_ids, verdicts.real_ids, tuning.threshold, apply)
    is_improved = adaptation.outcome == "improved"
    if as_json:
        extras = {"camera": tuning.name, "applied": apply and is_improved}
        print(json.dumps(extras | adaptation.to_dict()))
    else:
        print(adaptation.explain())
        if not is_improved:
            print("Nothing was changed.")
        elif apply:
            print(f"The change is in force for {tuning.name}. To take it back, use --undo.")
        else:
            print("Nothing was changed. To put this in force, add --apply.")
    raise Exit(0 if is_improved else 1)
