"""OpenVINO, on x86 processors. It is worth having where they can compute in bfloat16."""

import sys

from fracas.errors import MissingPartError

# Importing OpenVINO reports to Intel unless its telemetry package fails to import.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

try:
    import openvino
except ImportError as error:
    raise MissingPartError(
        "The openvino back end is not installed. Run: pip install openvino"
    ) from error


def has_bfloat16() -> bool:
    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
