"""The benchmark counts only timings that it may, and sums them up correctly. No test depends on a time."""

import subprocess
import sys
from functools import partial

import numpy as np
import onnx
import pytest

from tests.benchmarks import agreement, ceiling, report
from tests.benchmarks.cases import LENGTHS, SUITE, Case, select
from tests.benchmarks.engines import Keel, OnnxRuntime, OpenVino
from tests.benchmarks.measure import Figures, Method, Result, compare
from tests.benchmarks.worker import EngineError, Worker
from tests.benchmarks.workloads import Decoding, Repeated
from tests.cases import parse
from tests.checkout import ROOT
from tests.models import inputs, small

DECODER = """
(int64[1, 1] input_ids, int64[1, total] attention_mask, float[1, past] "past.0")
    => (float[1, total] logits, float[1, total] present) {
  token = Cast <to = 1> (input_ids)
  present = Concat <axis = 1> ("past.0", token)
  mask = Cast <to = 1> (attention_mask)
  logits = Add(present, mask)
}"""
ONCE = Method(threads=1, rounds=1, seconds=0)


@pytest.fixture(scope="module")
def workers():
    with Worker(OnnxRuntime) as reference, Worker(Keel) as keel, Worker(OpenVino) as other:
        yield [reference, keel, other]


@pytest.fixture
def mlp(tmp_path):
    small.write_mlp(tmp_path / "mlp.onnx")
    return tmp_path / "mlp.onnx", inputs.features(small.MLP_WIDTHS[0], 3)


def test_every_engine_feeds_its_cache_back(workers, tmp_path):
    onnx.save(parse(DECODER, 17), tmp_path / "decoder.onnx")
    feeds = {"input_ids": np.array([[10]]), "attention_mask": np.ones((1, 3), np.int64)}
    workload = Decoding(feeds | {"past.0": np.array([[1, 2]], np.float32)})
    cache = np.array([[1, 2, 10, 14, 15]], np.float32)
    check = agreement.close_to([cache + 1, cache])
    result = compare(workers, tmp_path / "decoder.onnx", workload, ONCE, lambda _: check)
    assert (result.failures, len(result.figures)) == ({}, 3)
    assert check(workers[0]) == 0


@pytest.mark.parametrize(("scale", "counted"), [(1.00005, True), (1.0002, False), (np.nan, False)])
def test_a_wrong_engine_is_not_counted(workers, mlp, scale, counted):
    def check_for(reference):
        return agreement.close_to([reference[0] * scale])

    result = compare(workers[:2], mlp[0], Repeated(mlp[1]), ONCE, check_for)
    assert ("Keel" in result.figures) == counted
    assert ("**Not counted**, mlp: Keel has an error" in report.failures([("mlp", result)])) != counted


def test_nothing_is_timed_without_a_reference(workers, tmp_path):
    result = compare(workers, tmp_path / "absent.onnx", Repeated({}), ONCE)
    assert (result.figures, list(result.failures)) == ({}, ["ONNX Runtime"])


def test_a_quantised_model_may_err_a_quarter_more_than_the_peer(workers, mlp):
    [exact] = agreement.results_of(OnnxRuntime, mlp[0], 1, Repeated(mlp[1]))
    workers[1].start(mlp[0], 1, Repeated(mlp[1]))
    original = exact / 1.1  # so Keel's error is 0.1
    assert agreement.as_close_to_original([original], [original * 1.081])(workers[1]) == pytest.approx(
        0.1, 1e-3
    )
    with pytest.raises(EngineError):
        agreement.as_close_to_original([original], [original * 1.079])(workers[1])


def test_rounds_alternate_and_a_failed_engine_drops_out():
    order = []

    def step(title):
        order.append(title)
        if title == "c":
            raise EngineError("c failed")
        return 1

    result = Result({title: Figures() for title in "abc"})
    result.alternate(3, {title: partial(step, title) for title in "abc"})
    assert "".join(order) == "abcbaab"
    assert (list(result.figures), result.failures) == (["a", "b"], {"c": "c failed"})


def test_the_mean_is_geometric_over_models_against_the_faster_peer():
    def result(**rounds):
        return Result({title: Figures(times) for title, times in rounds.items()})

    results = {
        Case("text", "one", (1,)): result(Keel=[1, 2, 90], a=[2], b=[50]),
        Case("text", "one", (2,)): result(Keel=[1], a=[50], b=[4]),
        Case("text", "other"): result(Keel=[1], a=[8]),
        Case("text", "failed"): result(a=[1]),
    }
    assert report.mean(results, report.speed_up) == "4.00x (3 of 4 cases)"


def test_openvino_is_imported_without_its_telemetry():
    program = """if True:
        import sys
        from tests.benchmarks.engines import import_engine
        import_engine("openvino")
        print([name for name, module in sys.modules.items() if module and "telemetry" in name])"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "[]\n"


def test_work_is_counted_from_shapes(mlp):
    weights = 64 * 128 + 128 * 64 + 64 * 10
    assert ceiling.count_work(*mlp) == ceiling.Work(2 * 3 * weights, 4 * (weights + 128 + 64 + 10 + 3 * 64))


@pytest.mark.parametrize(
    ("word", "names"),
    [
        ("small", ["mlp:1", "loop", "forest:1", "forest:5000"]),
        ("resnet18", ["resnet18-dynamo:1"]),
        ("resnet50-dynamo", ["resnet50-dynamo:1", "resnet50-dynamo:8"]),
        ("minilm", ["minilm:1x16", "minilm:1x128", "minilm:8xany"]),
        ("distilbert", ["distilbert-torchscript:1x128", "distilbert-dynamo:1x128"]),
        ("mini", []),
    ],
)
def test_selection(word, names):
    assert [case.name for case in select(word)] == names


def test_changing_lengths_never_repeat_and_every_round_has_as_many_tokens():
    assert len({length for group in LENGTHS for length in group}) == 8 * len(LENGTHS)
    [case] = [case for case in SUITE if case.calls == "changing"]
    assert {sum(group) for group in LENGTHS} == {8 * case.size[-1]}
