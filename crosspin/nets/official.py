"""The checkpoints that the authors of OCGNet and DetGeo publish, renamed to our layers."""

import re
from pathlib import Path

from torch import Tensor

from crosspin.errors import CheckpointError
from crosspin.nets.pickles import load_data_only
from crosspin.nets.spec import Spec

RENAMED = (
    (r"query_resnet\.(base_model\.)?", "backbone.photo."),
    (r"reference_darknet\.module_list\.(\d+)\.conv_\1\.", r"backbone.reference.layers.\1.conv."),
    (r"reference_darknet\.module_list\.(\d+)\.batch_norm_\1\.", r"backbone.reference.layers.\1.bn."),
    (r"combine_clickptns_conv1?\.", "backbone.embed_click."),
    (r"combine_clickptns_conv2\.", "enhancement.fuse."),
    (r"queryreferencefusion\.", "cross_attention."),
    (r"query_mapping_visu\.", "map_photo."),
    (r"reference_mapping_visu\.", "map_reference."),
    (r"fcn_out\.", "head.layers."),
)
# Stored but feeding nothing: YOLOv3's own heads, ConvNeXt's classifier, and second names of ConvNeXt's layers.
UNUSED = re.compile(
    r"reference_darknet\.module_list\.(8[01]|9[12369]|10[0-5])\."
    r"|query_resnet\.(base_model\.classifier|early_stem|forward_features)\."
)


def read_official(path: Path) -> tuple[Spec, dict[str, Tensor]]:
    try:
        stored = load_data_only(path)
    except Exception as error:  # A file that is not a pickle can fail in any way.
        raise CheckpointError(
            f"{path.name} is damaged, is not a checkpoint, or holds code, which is never run."
        ) from error
    state = stored.get("state_dict", stored) if isinstance(stored, dict) else None
    weights = (
        {str(key).removeprefix("module."): value for key, value in state.items()} if isinstance(state, dict) else {}
    )

    if "combine_clickptns_conv.conv.weight" in weights:
        spec = Spec("ocgnet", "resnet18", {"gkt": False, "mhca": False, "le": False}, origin="official")
    elif "combine_clickptns_conv1.conv.weight" in weights:
        backbone = "convnext-tiny" if "query_resnet.projector.weight" in weights else "resnet18"
        spec = Spec("ocgnet", backbone, origin="official")
    else:
        raise CheckpointError(f"{path.name} is neither a Crosspin checkpoint nor one of OCGNet or DetGeo.")
    return spec, {_rename(key): value for key, value in weights.items() if not UNUSED.match(key)}


def _rename(key: str) -> str:
    for theirs, ours in RENAMED:
        if re.match(theirs, key):
            return re.sub(theirs, ours, key, count=1)
    return key
