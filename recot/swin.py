"""transformers' Swin-T without its classifier, for pictures of any size.

Its weights go in and out under timm's names, which checkpoints use: transformers renames its own between releases.
"""

import copy
import re
from typing import Any

import torch
from torch import Tensor, nn

WINDOW = 7
# From transformers' names to timm's, which stacks query, key and value in one layer.
TO_TIMM = {
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.": "patch_embed.",
    r"^layernorm": "norm",
    r"^encoder\.": "",
    r"^layers\.(\d)\.downsample": lambda found: f"layers.{int(found[1]) + 1}.downsample",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"attention\.(self\.(query|key|value)|[qkv]_proj)": "attn.qkv",
    r"attention\.(output\.dense|o_proj)": "attn.proj",
    r"attention\.(self|relative_position_bias)": "attn",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
}


class SwinTiny(nn.Module):
    def __init__(self) -> None:
        from transformers import SwinConfig, SwinModel  # Takes seconds, and only the paper's configuration needs it.

        super().__init__()
        self.model: Any = SwinModel(SwinConfig(drop_path_rate=0.0), add_pooling_layer=False)
        self.register_state_dict_post_hook(_to_timm)
        self.register_load_state_dict_pre_hook(_from_timm)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Features at strides 16 and 32, channels first, of pictures whose sides are a multiple of 32."""
        tokens, size = self.model.embeddings(pictures)
        grids = []
        for stage in self.model.encoder.layers:
            for block in stage.blocks:
                # Left to itself, a block that meets a small grid shrinks its window for good.
                tokens = (block if min(size) > WINDOW else _unshifted(block))(tokens, size, always_partition=True)[0]
            grids.append(tokens.unflatten(1, size))
            if stage.downsample is not None:
                tokens, size = stage.downsample(tokens, size), (size[0] // 2, size[1] // 2)
        return grids[-2].movedim(-1, 1), self.model.layernorm(grids[-1]).movedim(-1, 1)


def _unshifted(block: Any) -> Any:
    same_weights = copy.copy(block)
    same_weights.shift_size = 0
    return same_weights


def _names(swin: SwinTiny) -> dict[str, list[str]]:
    """For each of timm's names, those of transformers' parameters that it stacks."""
    names: dict[str, list[str]] = {}
    for own, _ in swin.model.named_parameters():
        name = own
        for pattern, replacement in TO_TIMM.items():
            name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
        names.setdefault(name, []).append(f"model.{own}")
    return names


def _to_timm(swin: SwinTiny, state: dict[str, Tensor], prefix: str, _: object) -> None:
    own = {name: state.pop(name) for name in list(state) if name.startswith(f"{prefix}model.")}
    state |= {prefix + name: torch.cat([own[prefix + part] for part in parts]) for name, parts in _names(swin).items()}


def _from_timm(swin: SwinTiny, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    for name, parts in _names(swin).items():
        if prefix + name in state:
            state |= zip((prefix + part for part in parts), state.pop(prefix + name).chunk(len(parts)), strict=True)
    # Some releases list the buffers that they compute themselves.
    state |= {
        f"{prefix}model.{name}": value for name, value in swin.model.state_dict().items() if "position_index" in name
    }
