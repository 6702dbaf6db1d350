"""`fracas export`. Only its first half, from a checkpoint to ONNX, needs PyTorch."""

from collections.abc import Callable
from contextlib import closing
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from fracas.commands.options import DataOption
from fracas.errors import ConfigError
from fracas.inference.backend_name import BackendName

ToOnnx = Callable[[str, Path, Literal["frame", "clip"]], None]


class Form(str, Enum):
    FRAME = "frame"
    CLIP = "clip"


def export_command(to_onnx: ToOnnx) -> Callable[..., None]:
    def export(
        source: Annotated[
            str, Argument(help="A checkpoint, an .onnx file or a shipped model's name.")
        ],
        out: Annotated[Path | None, Option(help="The ONNX file to write.")] = None,
        form: Annotated[Form, Option(help="`clip` is MDCN's exact, slow 3D form.")] = Form.FRAME,
        data: DataOption = None,
    ) -> None:
        """Turn a checkpoint into a checked ONNX file and, where TensorRT is present, an engine."""
        from fracas.inference.model import load_model, load_model_file
        from fracas.inference.selection import installed_backends, open_backend

        has_tensorrt, suffix = BackendName.TENSORRT in installed_backends(), Path(source).suffix
        writes = bool(out) or form != Form.FRAME
        if suffix == ".onnx" and writes:
            raise ConfigError(f"{source} is already ONNX. Leave out --out and --form.")
        # On a board, a shipped model's name means the ONNX file that came with it.
        if suffix != ".onnx" and (suffix or writes or not has_tensorrt):
            out = out or Path(source).with_suffix(".onnx")
            to_onnx(source, out, form.value)
            if not has_tensorrt:
                return
        name = str(out or source)
        for model in load_model(name).stages if name == "default" else [load_model_file(name)]:
            with closing(open_backend(model, BackendName.TENSORRT, data)) as backend:
                print(
                    f"The {backend.precision} engine for {model.info.name} is ready, and checked."
                )

    return export
