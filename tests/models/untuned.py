"""Architectures outside the benchmark's suite, with seeded weights, to show what tuning on the suite misses.

The frameworks take seconds to import, so each function imports its own: a warm cache needs none.
"""

from typing import Any

from tests.models.exports import Network, calibrated, calling


def torchvision_classifier(name: str) -> Network:
    import torch
    from torchvision import models

    torch.manual_seed(0)
    # ConvNeXt starts with its blocks scaled to nothing, which would hide any error in them.
    options = {"layer_scale": 0.3} if name.startswith("convnext") else {}
    return Network(calibrated(models.get_model(name, **options)), ["logits"], ("batch",))


def unet() -> Network:
    """Doubles its images in each of the three usual ways."""
    import torch
    from torch import nn

    def block(inputs: int, outputs: int) -> Any:
        layers = [
            (nn.Conv2d(c, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.LeakyReLU())
            for c in (inputs, outputs)
        ]
        return nn.Sequential(*layers[0], *layers[1])

    class UNet(nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.down = nn.ModuleList([block(3, 16), block(16, 32), block(32, 64)])
            self.middle = block(64, 64)
            doublings = [nn.ConvTranspose2d(64, 64, 2, 2), nn.Upsample(scale_factor=2)]
            self.grow = nn.ModuleList([*doublings, nn.Upsample(scale_factor=2, mode="bilinear")])
            self.up = nn.ModuleList([block(128, 32), block(64, 16), block(32, 16)])
            self.head = nn.Conv2d(16, 5, 1)

        def forward(self, x: Any) -> Any:
            skipped = []
            for down in self.down:
                skipped.append(down(x))
                x = nn.functional.max_pool2d(skipped[-1], 2)
            x = self.middle(x)
            for grow, up in zip(self.grow, self.up, strict=True):
                x = up(torch.cat([skipped.pop(), grow(x)], 1))
            return self.head(x).softmax(1)

    torch.manual_seed(0)
    return Network(calibrated(UNet()), ["classes"], ("batch",))


def wav2vec2() -> Network:
    """The base model, with 4 of its 12 layers."""
    import torch
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    torch.manual_seed(0)
    network = Wav2Vec2ForCTC(Wav2Vec2Config(num_hidden_layers=4))
    return Network(
        calling(network, lambda network, x: network(x).logits),
        ["logits"],
        ("batch", "length"),
        {"logits": {0: "batch", 1: "frames"}},
        {"length": 4000},
    )


def deberta() -> Network:
    """DeBERTa-v3-xsmall's layers, 6 of 12, with BERT's vocabulary."""
    import torch
    from transformers import DebertaV2Config, DebertaV2Model

    config = DebertaV2Config(
        vocab_size=30522,
        hidden_size=384,
        num_hidden_layers=6,
        num_attention_heads=6,
        intermediate_size=1536,
        relative_attention=True,
        position_buckets=256,
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
    )
    torch.manual_seed(0)
    module = calling(DebertaV2Model(config), lambda network, ids, mask: network(ids, mask)[0])
    return Network(module, ["last_hidden_state"], ("batch", "length"), example={"length": 16})
