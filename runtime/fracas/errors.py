"""Errors that a user can mend. Each message names the cause and what to try."""


class FracasError(Exception):
    """Shown as one message, without a traceback."""


class ConfigError(FracasError):
    """The configuration file or the command line is wrong."""

    def __init__(self, message: str, without_lines: str | None = None) -> None:
        """`without_lines` is for someone who filled in a form, and has no file before them."""
        super().__init__(message)
        self.without_lines = without_lines or message


class VideoError(FracasError):
    """A camera or a file gives no usable video."""


class LoginRefusedError(VideoError):
    """Retrying soon would get the account locked."""


class TooSlowError(VideoError):
    """This machine decodes the camera more slowly than it sends."""


class ModelError(FracasError):
    """A model or a checkpoint is missing or damaged."""


class WrongAnswerError(ModelError):
    """A back end does not reproduce the model's known answer."""


class BackendError(FracasError):
    """The GPU or its software failed."""


class MissingPartError(FracasError):
    """Something that was asked for is not installed on this machine."""


class StoreError(FracasError):
    """A file in the data folder cannot be read or written."""


class NotFoundError(FracasError):
    """No camera, box or incident goes by that name."""


class UnreachableError(FracasError):
    """Another box does not answer."""


class DatasetError(FracasError):
    """The training folders cannot be used."""
