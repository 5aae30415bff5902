"""Seeded inputs for the zoo's models: the same dimensions always give the same values."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feeds = dict[str, Array]

# BERT's uncased vocabulary, which MiniLM and DistilBERT share.
PAD, CLS, SEP = 0, 101, 102
WORDS = (1996, 29612)


def normal(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def vector(width: int) -> Feeds:
    return {"x": normal(width)}


def features(width: int, batch: int = 1) -> Feeds:
    return {"x": normal(batch, width)}


def images(batch: int = 1, side: int = 224) -> Feeds:
    return {"pixel_values": normal(batch, 3, side, side)}


def series(width: int, batch: int = 1, length: int = 100) -> Feeds:
    return {"x": normal(batch, length, width)}


def spectrogram(batch: int = 1) -> Feeds:
    """Whisper always takes 30 seconds."""
    return {"input_features": normal(batch, 80, 3000) / 2}


def waveform(batch: int = 1, length: int = 48000) -> Feeds:
    return {"input_values": normal(batch, length)}


def audio_chunk(batch: int = 1) -> Feeds:
    """For Silero VAD: 512 samples at 16 kHz, after 64 of context."""
    return {"input": normal(batch, 576) / 10, "state": normal(2, batch, 128) / 10, "sr": np.array(16000)}


def phonemes(length: int) -> Array:
    return np.random.default_rng(length).integers(14, 70, size=(1, length), dtype=np.int64)


def piper_sentence(ids: Array) -> Feeds:
    """The first and last scales are those of the noise, which 0 turns off."""
    return {"input": ids, "input_lengths": np.array([ids.size]), "scales": np.array([0, 1, 0], np.float32)}


def piper_phonemes(length: int = 80) -> Feeds:
    """At some lengths, such as 20 and 100, rounding alone moves the waveform by more than 1e-4."""
    return piper_sentence(phonemes(length))


def kokoro_phonemes(length: int = 32) -> Feeds:
    ids = np.pad(phonemes(length - 2), ((0, 0), (1, 1)))
    return {"input_ids": ids, "style": normal(1, 256) / 10, "speed": np.ones(1, np.float32)}


def tokens(batch: int = 1, length: int = 128) -> Feeds:
    """A batch as a tokenizer pads it: the first text fills the length, and the others at least half."""
    random = np.random.default_rng((batch, length))
    ids = random.integers(*WORDS, size=(batch, length), dtype=np.int64)
    lengths = random.integers((length + 1) // 2, length, size=batch, endpoint=True)
    lengths[0] = length
    mask = np.arange(length) < lengths[:, None]
    ids[:, 0] = CLS
    ids[np.arange(batch), lengths - 1] = SEP
    ids[~mask] = PAD
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}


def typed_tokens(batch: int = 1, length: int = 128) -> Feeds:
    feeds = tokens(batch, length)
    return feeds | {"token_type_ids": np.zeros_like(feeds["input_ids"])}


def save(feeds: Feeds, folder: Path) -> list[str]:
    """Writes NAME.npy for each input, and returns the `keel` arguments that read them."""
    arguments = []
    for name, array in feeds.items():
        file = folder / f"{name}.npy"
        np.save(file, array)
        arguments += ["-i", f"{name}={file}"]
    return arguments
