import subprocess
import sys

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fracas.inference.onnx_metadata import read_metadata


@given(st.dictionaries(st.text(), st.text(max_size=300), max_size=4))
def test_metadata_matches_what_onnx_wrote(expected):
    model = onnx.helper.make_model(onnx.helper.make_graph([], "empty", [], []))
    onnx.helper.set_model_props(model, expected)
    content = model.SerializeToString()
    assert read_metadata(content) == expected
    with pytest.raises(ValueError, match=r"truncated|invalid"):
        read_metadata(content[:-1])


def test_loading_a_model_does_not_import_onnx_runtime():
    """ONNX Runtime aborts on an Orin that has cores offline."""
    script = (
        "import sys; from fracas.inference.model import load_model; load_model('motion'); "
        "print('onnxruntime' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
