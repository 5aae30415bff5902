"""Fails the n-th allocation, copy or kernel, for every n, while a session loads and runs."""

import gc
import itertools

import numpy as np
import pytest

import keel
from tests.cases import onnx_runtime, parse
from tests.reliability.models import MODELS

COUNTERS = {"fail_allocation": "NumDeviceAllocs", "fail_copy": "NumCopies", "fail_kernel": "NumKernels"}
# The second shape outgrows the first one's memory.
INPUTS = [np.arange(1, 1 + 2 * rows, dtype=np.float32).reshape(rows, 2) for rows in (2, 300)]


def run_plain(session, x):
    return session.run(None, {"x": x})


def run_bound(session, x):
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    for output in session.get_outputs():
        binding.bind_output(output.name, "cpu")
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


class Subject:
    def __init__(self, name, run=run_plain):
        model = parse(MODELS[name])
        self.bytes, self.run = model.SerializeToString(), run
        self.expected = [onnx_runtime(model, {"x": x}) for x in INPUTS]

    def load(self, providers):
        return keel.InferenceSession(self.bytes, providers=providers)

    def failures(self, session):
        """Runs each input. Those that do not fail must be right."""
        errors = []
        for x, expected in zip(INPUTS, self.expected, strict=True):
            try:
                outputs = self.run(session, x)
            except keel.Error as error:
                errors.append((type(error), str(error)))
                continue
            for got, wanted in zip(outputs, expected, strict=True):
                np.testing.assert_array_equal(got, wanted, strict=True)
        return errors


def held(session):
    """The bytes that each allocator holds once nothing waits for reuse."""
    runtime = session.runtime
    for name in runtime.allocator_stats():
        runtime.allocator(name).trim()
    return {name: (s["InUse"], s.get("DeviceBytes")) for name, s in runtime.allocator_stats().items()}


@pytest.fixture(autouse=True)
def _only_reference_counts():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("fault", COUNTERS)
@pytest.mark.parametrize(("run", "lazy"), [(run_plain, "false"), (run_bound, "true")], ids=["plain", "bound"])
def test_the_nth_event_fails(name, fault, run, lazy):
    subject = Subject(name, run)

    def load(at):
        return subject.load([("sim", {fault: at, "lazy": lazy, "skip_ops": "Neg"})])

    sound = load(0)
    assert subject.failures(sound) == []
    events = sound.runtime.allocator("sim").stats()[COUNTERS[fault]]
    assert events > 1
    at_rest = held(sound)
    for at in range(1, events + 1):
        try:
            session = load(at)
        except keel.DeviceError as error:
            errors, session = [(type(error), str(error))], None
        else:
            errors = subject.failures(session)
        assert [(kind, "injected failure" in text) for kind, text in errors] == [(keel.DeviceError, True)], at
        if session:
            assert held(session) == at_rest, at
            assert subject.failures(session) == [], at


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("provider", ["cpu", "sim"])
def test_memory_runs_out_at_every_size(name, provider):
    """A ballast takes all but some bytes of the limit, and then goes."""
    subject = Subject(name)
    limit = 1 << 20
    session = subject.load([(provider, {"memory_limit": limit})])
    allocator = session.runtime.allocator(provider)
    at_rest = held(session)
    free = limit - allocator.stats()["InUse"]
    for left in itertools.count(0, 192):
        ballast = allocator.allocate(free - left)
        errors = subject.failures(session)
        allocator.free(ballast)
        assert all(kind is keel.OutOfMemory and "memory_limit" in text for kind, text in errors), errors
        assert subject.failures(session) == [], left
        assert held(session) == at_rest, left
        if not errors:
            break
    assert left > 0
