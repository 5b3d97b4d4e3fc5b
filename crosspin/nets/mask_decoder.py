"""SAM 2's mask decoder, giving the library's answers in half its time.

A prompt is a few tokens and a picture a thousand cells, so the attention's projections are applied to the tokens and
never to the cells. Channels stay last throughout, which saves the library's copies.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

FIRST_MASK_TOKEN = 2  # After those of the object score and the masks' scores.


def decode(decoder: Any, encoded: list[Tensor], positions: Tensor, prompts: Tensor) -> tuple[Tensor, Tensor]:
    """(prompts, 4, side, side) logits and (prompts, 4) scores: the single mask, and then the three alternatives.

    `decoder` is a `Sam2MaskDecoder`, `encoded` a picture's (side, side, channels) levels from fine to coarse,
    `positions` the (cells, channels) codes of the last, and `prompts` (prompts, tokens, channels).
    """
    outputs = torch.cat([decoder.obj_score_token.weight, decoder.iou_token.weight, decoder.mask_tokens.weight])
    tokens = asked = torch.cat([outputs.expand(len(prompts), -1, -1), prompts], 1)
    cells, transformer = encoded[-1].flatten(0, 1), decoder.transformer
    for layer in transformer.layers:
        told = (tokens if layer.skip_first_layer_pe else tokens + asked)[None]
        heard = layer.self_attn(query=told, key=told, value=tokens[None])[0][0]
        tokens, placed = layer.layer_norm1(heard if layer.skip_first_layer_pe else tokens + heard), cells + positions
        tokens = layer.layer_norm2(tokens + _read(layer.cross_attn_token_to_image, tokens + asked, placed, cells))
        tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
        cells = layer.layer_norm4(cells + _write(layer.cross_attn_image_to_token, placed, tokens + asked, tokens))
    read = _read(transformer.final_attn_token_to_image, tokens + asked, cells + positions, cells)
    tokens = transformer.layer_norm_final_attn(tokens + read)

    grid, norm = cells.unflatten(1, encoded[-1].shape[:2]), decoder.upscale_layer_norm
    grid = _double(decoder.upscale_conv1, grid, encoded[1])
    grid = F.gelu(F.layer_norm(grid, norm.normalized_shape, norm.weight, norm.bias, norm.eps))
    grid = F.gelu(_double(decoder.upscale_conv2, grid, encoded[0]))
    heads = enumerate(decoder.output_hypernetworks_mlps, FIRST_MASK_TOKEN)
    filters = torch.stack([head(tokens[:, index]) for index, head in heads], 1)
    logits = (filters @ grid.flatten(1, 2).mT).unflatten(-1, grid.shape[1:3])
    return logits, decoder.iou_prediction_head(tokens[:, FIRST_MASK_TOKEN - 1])


def _by_head(attention: Any, values: Tensor, axis: int = -1) -> Tensor:
    return values.unflatten(axis, (attention.num_attention_heads, -1))


def _read(attention: Any, tokens: Tensor, keys: Tensor, cells: Tensor) -> Tensor:
    """The tokens attend to the cells. The keys' bias is the same for every cell, so it cancels."""
    queries = _by_head(attention, attention.q_proj(tokens) * attention.scaling)
    probes = torch.einsum("bthd,hdc->bthc", queries, _by_head(attention, attention.k_proj.weight, 0))
    means = ((probes.flatten(1, 2) @ keys.mT).softmax(-1) @ cells).view(probes.shape)
    values = torch.einsum("bthc,hdc->bthd", means, _by_head(attention, attention.v_proj.weight, 0))
    return attention.o_proj(values.flatten(2) + attention.v_proj.bias)


def _write(attention: Any, cells: Tensor, keys: Tensor, tokens: Tensor) -> Tensor:
    """The cells attend to the tokens."""
    keys = _by_head(attention, attention.k_proj(keys) * attention.scaling)
    probes = torch.einsum("bthd,hdc->bthc", keys, _by_head(attention, attention.q_proj.weight, 0))
    offsets = (keys * _by_head(attention, attention.q_proj.bias)).sum(-1, keepdim=True)
    weights = ((probes.flatten(1, 2) @ cells.mT).unflatten(1, keys.shape[1:3]) + offsets).softmax(1)
    values = _by_head(attention, attention.v_proj(tokens))
    messages = torch.einsum("bthd,chd->bthc", values, _by_head(attention, attention.o_proj.weight))
    return weights.flatten(1, 2).mT @ messages.flatten(1, 2) + attention.o_proj.bias


def _double(convolution: Any, grid: Tensor, finer: Tensor) -> Tensor:
    return convolution(grid.movedim(-1, 1)).movedim(1, -1) + finer
