"""Checkpoints as a release wrote them. Only their headers, names and shapes are stored; the weights are a pattern."""

import math
import zlib

import torch
from safetensors.torch import save_file

TOKENS = torch.arange(384 * 120.0).sin().view(1, 384, 10, 12)
PICTURES = (0.37 * torch.arange(3 * 256 * 320.0, dtype=torch.float64)).sin().float().view(1, 3, 256, 320)
CLICKS = torch.tensor([[30.0, 40]])


def rebuild(stored, path):
    tensors = {}
    for name, (dtype, shape) in stored["tensors"].items():
        steps = torch.arange(math.prod(shape)) + zlib.crc32(name.encode()) % 1000
        values = ((steps * steps % 10_007) / 5003 - 1).view(shape)
        is_scale = len(shape) == 1 and name.endswith(("weight", "running_var"))
        values = 1 + values / 4 if is_scale else values / math.sqrt(math.prod(shape[1:]) if len(shape) > 1 else 100)
        tensors[name] = values.to(getattr(torch, dtype))
    save_file(tensors, path, {"crosspin": stored["header"]})
    return path
