"""Every test that the installed onnx package ships with data passes, except those listed here."""

from fnmatch import fnmatchcase

import pytest

from tests.cases import run_folders

# These give other numbers than their files hold, but must still run.
OTHER_NUMBERS = {
    "test_bernoulli*": "the expected outputs come from NumPy's generator",
    "test_dft_inverse": "it expects the error of NumPy's float32 FFT, 1.9e-7 +- 1e-7, where the result is 0",
    "test_dft_inverse_opset19": "likewise",
}

UNSUPPORTED = {
    "test_image_decoder_decode_jpeg2k_rgb": "JPEG 2000 is rare, and would need one more library",
    "test_gradient_of_add*": "Gradient is for training",
}


def is_listed(name, patterns):
    return any(fnmatchcase(name, pattern) for pattern in patterns)


@pytest.mark.parametrize("suite", ["node", "simple", "pytorch-converted", "pytorch-operator"])
def test_suite(node_tests, capsys, suite):
    folders = sorted((node_tests.parent / suite).glob("test_*"))
    passed, wrong = 0, []
    for folder, result in zip(folders, run_folders(folders, "-p", "cpu"), strict=True):
        passed += result.status == "PASS"
        if is_listed(folder.name, OTHER_NUMBERS):
            as_expected = result.status == "PASS" or result.stage == "compare"
        else:
            as_expected = result.status == ("UNSUPPORTED" if is_listed(folder.name, UNSUPPORTED) else "PASS")
        if not as_expected:
            wrong.append(f"{result.status} {folder.name}: {result.message.replace(f'{folder}/', '')}")
    with capsys.disabled():
        print(f"\n{suite}: {passed} of {len(folders)} tests pass")
    if wrong:
        pytest.fail("\n".join(wrong), pytrace=False)
    assert passed > 0
