"""Evaluating a model as it is deployed: the exported graph, `scan`'s reader and incident rules."""

from collections.abc import Sequence

from fracas.errors import DatasetError
from fracas.incidents.tracker import Rules
from fracas.inference.backend_name import BackendName
from fracas.inference.model import Model
from fracas.scan.scanner import scan_files
from fracas_export.evaluation.footage import Video
from fracas_export.evaluation.results import WORST_LISTED, Result, ScoredClip, grouped
from fracas_export.evaluation.site_measures import measure_site

_CURVE = [level / 100 for level in range(30, 100, 2)]


def evaluate(
    name: str, model: Model, videos: Sequence[Video], backend: BackendName, threshold: float | None
) -> Result:
    info, paths = model.info, [video.path for video in videos]
    traces = [trace for _, trace in scan_files(paths, model, model.view, backend)]
    pairs = list(zip(videos, traces, strict=True))
    traced = [(video, trace) for video, trace in pairs if not trace.error]
    for video, trace in traced:
        if video.fights and (start := video.fights[-1][0]) > trace.times[-1]:
            raise DatasetError(
                f"{video.path} ends before its fight at {start:g} s. Check the times."
            )
    rules, lag = Rules(threshold or model.threshold), info.lag / info.rate
    result = Result(
        name,
        rules.threshold,
        [ScoredClip(str(v.path), v.set, bool(v.fights), float(t.scores.max())) for v, t in traced],
        {str(video.path): trace.error for video, trace in pairs if trace.error},
    )
    for group, members in grouped([video.set for video, _ in traced]).items():
        result.site[group] = measure_site([traced[i] for i in members], rules, lag).measures
    outcome = measure_site(traced, rules, lag)
    result.worst_misses = outcome.misses[:WORST_LISTED]
    result.worst_false_alarms = outcome.false_alarms[:WORST_LISTED]
    result.curve = [measure_site(traced, Rules(level), lag).measures for level in _CURVE]
    return result
