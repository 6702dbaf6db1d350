"""Validation of the settings that only a start uses: model, back end, listener and certificate.

An edit, `fracas check` and start-up share these checks. The schema validates everything else.
"""

from importlib import import_module

from fracas.config.settings import Settings
from fracas.errors import ConfigError
from fracas.files import sole_use_of
from fracas.inference.backend_name import BackendName
from fracas.inference.model import Model
from fracas.inference.selection import fastest_backend, open_backend
from fracas.web.server import AddressInUseError, validate_server_settings


def validate_model(model: Model, settings: Settings, build_engine: bool = True) -> str:
    """Run the model's self-test on the configured back end, and describe the result.

    With `build_engine=False`, TensorRT is only imported: a build takes minutes and most of a
    Jetson's memory, which a running service cannot spare.
    """
    backend_name = settings.backend
    if backend_name == BackendName.AUTO:
        backend_name = fastest_backend(model.info)
    if backend_name == BackendName.TENSORRT and not build_engine:
        import_module("fracas.inference.backends.tensor_rt")
        for stage in model.stages:
            stage.locate_graph()
        return f"{model.name} is readable."
    for stage in model.stages:
        open_backend(stage, backend_name, settings.data).close()
    return f"{model.name} gives its known answer on {backend_name.value}."


def validate_server(settings: Settings) -> None:
    """A port in use is accepted if a service holds the data directory: it is that service's."""
    try:
        validate_server_settings(settings)
    except AddressInUseError:
        if not _is_service_running(settings):
            raise


def validate_edit(new_settings: Settings, running_settings: Settings) -> None:
    """Raise FracasError if the next start would reject a changed setting."""

    def has_changed(*keys: str) -> bool:
        return any(getattr(new_settings, key) != getattr(running_settings, key) for key in keys)

    if has_changed("model", "verifier", "backend"):
        validate_model(new_settings.load_model(), new_settings, build_engine=False)
    if has_changed("listen", "web", "data"):
        try:
            validate_server_settings(new_settings)
        except AddressInUseError:
            if new_settings.listen[1] != running_settings.listen[1]:
                raise


def _is_service_running(settings: Settings) -> bool:
    try:
        with sole_use_of(settings.data):
            return False
    except ConfigError:
        return True
