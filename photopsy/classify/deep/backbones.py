"""ResNets and VGGs from `timm`, as a row of stages."""

import json
from pathlib import Path
from typing import Any, Self

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError, safe_open
from torch import nn

from photopsy.data.errors import InputError

_WEIGHTS = "model.safetensors"
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's pictures


class Backbone(nn.Module):
    """`source` is a name such as `resnet18.a1_in1k`, or a folder with its `config.json` and weights.

    Keep `architecture` with a trained network: `Backbone(architecture, pretrained=False)` downloads nothing.
    There are five stages, of which a ResNet's first is its stem; `stages` keeps the first so many.
    """

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, source: str, *, pretrained: bool = True, stages: int = 5, frozen: int = 0) -> None:
        super().__init__()
        self.architecture, weights = _find(source, pretrained)
        model = _create(self.architecture, weights)
        if isinstance(model, timm.models.ResNet):
            stem = nn.Sequential(model.conv1, model.bn1, model.act1, model.maxpool)
            parts: list[Any] = [stem, model.layer1, model.layer2, model.layer3, model.layer4]
        else:
            layers = list(model.features)
            ends = [at + 1 for at, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)]
            parts = [nn.Sequential(*layers[a:b]) for a, b in zip([0, *ends], ends, strict=False)]
        self.stages = nn.ModuleList(parts[:stages])
        self.channels: list[int] = [info["num_chs"] for info in model.feature_info[:stages]]
        # A ResNet's strides centre each cell of a feature map on its first pixel, not on its middle.
        self.early_cells = 0.5 if isinstance(model, timm.models.ResNet) else 0.0
        self.frozen = frozen
        self.stages[:frozen].requires_grad_(False)
        for name, values in (("mean", _MEAN), ("deviation", _DEVIATION)):
            self.register_buffer(name, torch.tensor(values).view(1, 3, 1, 1), persistent=False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.stages[: self.frozen].eval()  # their batch statistics are frozen too
        return self

    def normalise(self, pictures: torch.Tensor) -> torch.Tensor:
        """Grey or RGB `(n, 1 or 3, y, x)`, uint8 or 0 to 1, as the first stage takes it."""
        values = pictures / 255 if pictures.dtype == torch.uint8 else pictures
        return ((values - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        features = self.normalise(pictures)
        for stage in self.stages:
            features = stage(features)
        return features


def to_arrays(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}


def from_arrays(network: nn.Module, arrays: dict[str, np.ndarray]) -> None:
    try:
        network.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})
    except RuntimeError as error:
        raise InputError(f"the weights do not fit the network: {_briefly(error)}") from None


def _find(source: str, pretrained: bool) -> tuple[str, Path | None]:
    """The architecture that `source` names, and the file of its weights if they are wanted."""
    folder, name = Path(source), source.removeprefix("timm/")
    if local := pretrained and (folder / "config.json").is_file():
        try:
            name = str(json.loads((folder / "config.json").read_text("utf-8"))["architecture"])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{folder / 'config.json'} does not name a timm architecture") from None
    architecture = name.partition(".")[0]
    if architecture not in timm.list_models(module=["resnet", "vgg"]):
        raise InputError(
            f"backbone {source!r} is neither a ResNet or VGG that timm knows, such as resnet18.a1_in1k, nor "
            f"a folder with one's config.json and {_WEIGHTS}"
        )
    if local or not pretrained:
        return architecture, folder / _WEIGHTS if local else None
    try:
        repository = timm.get_pretrained_cfg(name, allow_unregistered=False).hf_hub_id  # type: ignore[union-attr]
        cached = try_to_load_from_cache(str(repository), _WEIGHTS)
        return architecture, Path(
            cached if isinstance(cached, str) else hf_hub_download(str(repository), _WEIGHTS)
        )
    except Exception as error:  # the hub's client raises many kinds
        raise InputError(
            f"the ImageNet weights of {source} could not be fetched ({_briefly(error)}). Without a network, "
            f"set backbone to a folder that holds its config.json and {_WEIGHTS}"
        ) from None


def _create(architecture: str, weights: Path | None) -> Any:
    # VGG's fully connected layers are never used: one channel spares filling 120 million weights.
    narrow: dict[str, Any] = {"mlp_ratio": 1 / 4096} if "vgg" in architecture else {}
    model = timm.create_model(architecture, **narrow)
    model.pre_logits = model.head = model.fc = nn.Identity()
    if weights is not None:
        try:
            with safe_open(weights, "pt") as file:
                held = set(file.keys())
                model.load_state_dict({k: file.get_tensor(k) for k in model.state_dict() if k in held})
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(f"{weights} does not hold a {architecture} ({_briefly(error)})") from None
    return model


def _briefly(error: Exception) -> str:
    return " ".join(str(error).split())[:200]
