"""The shipped weights on test footage. Nothing is ever chosen from these results."""

import pytest
from sklearn.metrics import roc_auc_score

from rigs.product import FROM_PAPERS, fracas, json_lines


@pytest.mark.slow
@pytest.mark.parametrize("model", FROM_PAPERS)
def test_hockey(model, footage):
    lines = json_lines(fracas("scan", footage / "hockey/test", "--model", model, "--json").stdout)
    fights = ["/Fight/" in line["file"] for line in lines]
    assert len(lines) == 199
    assert roc_auc_score(fights, [line["score"] for line in lines]) >= 0.95


def test_the_default_model_keeps_its_accuracy_on_a_fixed_sample(footage, verifier_weights):
    """The bounds are what the shipped weights gave, so this finds regressions and no more."""
    fights = sorted(footage.glob("surv-fight/test/Fight/*.mp4"))[::5]
    calm = sorted(footage.glob("surv-fight/test/NonFight/*.mp4"))[::5]
    calm += sorted(footage.glob("cuhk-crowd/test/NonFight/*.mp4"))[::12]
    calm += sorted(footage.glob("vioperu/test/NonFight/*.mp4"))[::6]
    lines = json_lines(fracas("scan", *fights, *calm, "--json").stdout)
    is_fight = [True] * len(fights) + [False] * len(calm)
    assert roc_auc_score(is_fight, [line["score"] for line in lines]) >= 0.88
    assert sum(line["fight"] for line in lines[: len(fights)]) >= 4
    assert sum(line["fight"] for line in lines[len(fights) :]) <= 2
    assert all(incident["verified"] for line in lines for incident in line["incidents"])
