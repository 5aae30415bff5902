"""The models that tests and benchmarks run, by name, with seeded inputs.

Each is fetched, exported or built on first use, and kept as NAME.onnx in $XDG_CACHE_HOME/keel/models
(~/.cache by default). Delete a file there to have it made again. To add a model, add a row to MODELS.
"""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from huggingface_hub import hf_hub_download

from tests.checkout import CACHE
from tests.models import decoders, exports, inputs, packages, quantized, small, untuned
from tests.models.inputs import Feeds


@dataclass(frozen=True)
class Model:
    write: Callable[[Path], None]
    """Writes the model at a path, and any external data beside it."""
    inputs: Callable[..., Feeds]
    """Gives inputs for the model's free dimensions, such as batch and length. Each has a default."""
    original: str | None = None
    """For a quantised model, the name of its float32 form."""


def download(repository: str, file: str, path: Path) -> None:
    shutil.copyfile(hf_hub_download(repository, file), path)


def export(
    exporter: str, feeds: Callable[..., Feeds], load: Callable[..., exports.Network], *source: str
) -> Model:
    return Model(partial(exports.export, partial(load, *source), feeds, exporter), feeds)


def exported(name: str, load: Callable[[], exports.Network], feeds: Callable[..., Feeds]) -> dict[str, Model]:
    """One model for each of PyTorch's exporters."""
    return {f"{name}-{exporter}": export(exporter, feeds, load) for exporter in exports.EXPORTERS}


def decoder(exporter: str, source: decoders.Decoder) -> Model:
    return export(exporter, source.inputs, source.load)


def quantize(original: str, write: Callable[[Path, Path], None], feeds: Callable[..., Feeds]) -> Model:
    return Model(lambda path: write(model_path(original), path), feeds, original)


PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")

MODELS = {
    "minilm": Model(partial(download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), inputs.typed_tokens),
    **exported("resnet18", partial(exports.timm_classifier, "timm/resnet18.a1_in1k"), inputs.images),
    **exported("resnet50", partial(exports.image_classifier, "microsoft/resnet-50"), inputs.images),
    **exported(
        "distilbert", partial(exports.text_encoder, "distilbert/distilbert-base-uncased"), inputs.tokens
    ),
    "mobilenetv2": export(
        "torchscript", inputs.images, exports.timm_classifier, "timm/mobilenetv2_100.ra_in1k"
    ),
    "mobilenetv3": export(
        "dynamo", inputs.images, exports.timm_classifier, "timm/mobilenetv3_large_100.ra_in1k"
    ),
    "efficientnet": export(
        "torchscript", inputs.images, exports.timm_classifier, "timm/efficientnet_b0.ra_in1k"
    ),
    "vit": export("dynamo", inputs.images, exports.image_classifier, "google/vit-base-patch16-224"),
    "detr": export("torchscript", inputs.images, exports.object_detector, "facebook/detr-resnet-50"),
    "bert": export("torchscript", inputs.tokens, exports.text_encoder, "google-bert/bert-base-uncased"),
    "gpt2": decoder("dynamo", decoders.GPT2),
    "smollm2": decoder("torchscript", decoders.SMOLLM2),
    "t5-encoder": export("torchscript", inputs.tokens, decoders.T5.load_encoder),
    "t5-decoder": decoder("torchscript", decoders.T5),
    "whisper-encoder": export("dynamo", inputs.spectrogram, decoders.WHISPER.load_encoder),
    "whisper-decoder": decoder("dynamo", decoders.WHISPER),
    "piper": Model(partial(download, *PIPER), inputs.piper_phonemes),
    "kokoro": Model(
        partial(download, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"), inputs.kokoro_phonemes
    ),
    "silero": Model(partial(packages.copy, "silero_vad/data/silero_vad.onnx"), inputs.audio_chunk),
    "lstm": export("torchscript", partial(inputs.series, exports.LSTM_WIDTH), exports.lstm),
    "convnext": export("torchscript", inputs.images, untuned.torchvision_classifier, "convnext_tiny"),
    "swin": export("torchscript", inputs.images, untuned.torchvision_classifier, "swin_t"),
    "shufflenet": export("torchscript", inputs.images, untuned.torchvision_classifier, "shufflenet_v2_x1_0"),
    "densenet": export("torchscript", inputs.images, untuned.torchvision_classifier, "densenet121"),
    "unet": export("torchscript", inputs.images, untuned.unet),
    "wav2vec2": export("torchscript", inputs.waveform, untuned.wav2vec2),
    "deberta": export("torchscript", inputs.tokens, untuned.deberta),
    "minilm-int8": Model(
        partial(download, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
        inputs.typed_tokens,
        "minilm",
    ),
    "resnet50-qdq": quantize("resnet50-torchscript", quantized.write_qdq, inputs.images),
    "smollm2-q4": quantize("smollm2", quantized.write_4_bit, decoders.SMOLLM2.inputs),
    "forest": Model(small.write_forest, partial(inputs.features, small.FOREST_WIDTH)),
    "mlp": Model(small.write_mlp, partial(inputs.features, small.MLP_WIDTHS[0])),
    "loop": Model(small.write_loop, partial(inputs.vector, small.LOOP_WIDTH)),
}


def model_path(name: str) -> Path:
    return cached(name, MODELS[name].write)


def cached(name: str, write: Callable[[Path], None]) -> Path:
    """The model's file, made first if the cache lacks it. Several processes may ask at once."""
    cache = CACHE / "models"
    path = cache / f"{name}.onnx"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".making-", dir=cache) as scratch:
            draft = Path(scratch) / path.name
            write(draft)
            # The model moves last, so that its presence vouches for its external data.
            for file in sorted(Path(scratch).iterdir(), key=lambda file: file == draft):
                file.replace(cache / file.name)
    return path
