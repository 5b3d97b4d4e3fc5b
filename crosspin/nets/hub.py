"""Pretrained models on the Hugging Face Hub, pinned to a revision."""

from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from crosspin.errors import CheckpointError


@dataclass(frozen=True)
class HubModel:
    repository: str
    revision: str

    def fetch(self, filename: str = "model.safetensors") -> Path:
        """The file's local path. The first call downloads it, with a progress bar."""
        cached = try_to_load_from_cache(self.repository, filename, revision=self.revision)
        if isinstance(cached, str):
            return Path(cached)
        try:
            return Path(hf_hub_download(self.repository, filename, revision=self.revision))
        except Exception as error:  # The Hub client raises its HTTP library's errors, which vary by version.
            raise CheckpointError(
                f"{self.repository} is not cached and could not be downloaded ({type(error).__name__}). "
                f"While online, run: hf download {self.repository} --revision {self.revision}"
            ) from error


DINOV2_SMALL = HubModel("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")
SAM2_TINY = HubModel("facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5")
# Only to start training the paper configurations.
RESNET18 = HubModel("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")
SWIN_TINY = HubModel("timm/swin_tiny_patch4_window7_224.ms_in1k", "4cc3a7275b50b53a7bec45f32c236ebe64227cff")
