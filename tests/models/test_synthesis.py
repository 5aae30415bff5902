"""Speech synthesis, whose waveform depends on rounding."""

import numpy as np
import onnx
import onnxruntime
import pytest

import keel
from tests.models import outputs, synthesis, zoo


@pytest.mark.parametrize(
    ("name", "lengths"), [("piper", [100, 9, 20]), pytest.param("kokoro", [16], marks=pytest.mark.slow)]
)
def test_agrees_when_it_goes_on_from_the_same_sensitive_values(name, lengths):
    """Keel still runs every node: its own sensitive values are compared, but the peer's are passed on."""
    peer = onnxruntime.InferenceSession(synthesis.exposed(name).SerializeToString())
    session = keel.InferenceSession(synthesis.cut(name).SerializeToString())
    for feeds in map(zoo.MODELS[name].inputs, lengths):
        expected = peer.run(None, feeds)
        results = session.run(None, feeds | synthesis.given(expected))
        assert outputs.relative_error(results, expected) <= outputs.MAX_RELATIVE_ERROR


@pytest.mark.slow
def test_uncut_kokoro_gives_as_many_samples_and_no_nan():
    path, feeds = zoo.model_path("kokoro"), zoo.MODELS["kokoro"].inputs(8)
    [waveform] = keel.InferenceSession(path).run(None, feeds)
    assert waveform.shape == onnxruntime.InferenceSession(path).run(None, feeds)[0].shape
    assert np.isfinite(waveform).all()


@pytest.mark.slow
def test_uncut_piper_is_as_close_to_float64_as_the_peer():
    """Either engine may be unlucky on any one input, so this takes medians over a range of lengths.

    Only Keel can run the model in float64, on plain loops of their own. The peer vouches for that run.
    """
    path = zoo.model_path("piper")
    judge = keel.InferenceSession(synthesis.in_float64(onnx.load(path)).SerializeToString())
    engines = keel.InferenceSession(path), onnxruntime.InferenceSession(path)
    errors = []
    for feeds in map(zoo.MODELS["piper"].inputs, range(8, 22)):
        [exact] = judge.run(None, feeds | {"scales": np.float64(feeds["scales"])})
        errors.append([outputs.relative_error(e.run(None, feeds), [np.float32(exact)]) for e in engines])
    own, peer = np.median(errors, axis=0)
    print(f"medians: Keel {own:.1e}, the peer {peer:.1e}; the worst: {np.max(errors, axis=0)}")
    assert max(own, peer) <= outputs.MAX_RELATIVE_ERROR
    assert own <= 2 * peer
