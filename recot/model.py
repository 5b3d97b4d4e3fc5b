"""The whole network, in three stages: once per reference, once per photo, and once per click."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from recot.backbones import FeatureBackbone, PaperBackbone
from recot.config import ReCOTConfig
from recot.enhancement import ReferenceEnhancement
from recot.layers import to_grid
from recot.loss import detection_loss, distillation_loss, token_guidance_loss
from recot.prompt import MaskHead, PromptAttention, QueryEncoder
from recot.recurrence import Recurrence, Steps


@dataclass(frozen=True)
class ReCOTOutput:
    step_boxes: Tensor  # (batch, steps, 4): x1, y1, x2, y2 in reference pixels.
    step_scores: Tensor  # (batch, steps)
    step_likelihoods: Tensor  # (batch, steps, rows, columns)
    steps: Steps
    prompted_photo: Tensor  # (batch, width, rows, columns)

    @property
    def boxes(self) -> Tensor:
        return self.step_boxes[:, -1]

    @property
    def likelihood(self) -> Tensor:
        return self.step_likelihoods[:, -1]

    @property
    def likeness(self) -> Tensor:
        """(batch,): the strongest response, which unlike the score can be compared between tiles."""
        return self.steps.responses[:, -1].amax((1, 2))


class ReCOT(nn.Module):
    def __init__(self, config: ReCOTConfig, backbone: PaperBackbone | FeatureBackbone) -> None:
        super().__init__()
        self.config, self.backbone = config, backbone
        self.query_encoder = QueryEncoder(config)
        self.prompt = PromptAttention(config)
        self.mask_head = MaskHead(config.width)
        self.enhancement = ReferenceEnhancement(config) if config.rfem else None
        self.recurrence = Recurrence(config)

    def encode_reference(self, references: Tensor) -> tuple[Tensor, ...]:
        """Only the backbone's output: RFEM depends on the click."""
        return self.backbone.encode_reference(references)

    def prepare_photo(self, photos: Tensor) -> tuple[Tensor, ...]:
        return self.query_encoder(self.backbone.encode_photo(photos))

    def locate(
        self,
        reference: tuple[Tensor, ...],
        photo: tuple[Tensor, ...],
        clicks: Tensor,
        steps: int | None = None,
        prior: Tensor | None = None,
        proposals: Tensor | None = None,
    ) -> ReCOTOutput:
        """`clicks` is (batch, 2), in the photo's pixels. `prior` and `proposals` are as `Recurrence` takes them."""
        (fine, coarse), (query_tokens, features) = reference, photo
        tokens, cells = self.prompt(query_tokens, features, clicks / self.backbone.photo_stride)
        if self.enhancement is None:
            enhanced = fine if self.config.fine_readout else coarse
        else:
            enhanced = self.enhancement(fine, coarse, query_tokens, torch.cat([tokens, cells], 1))
        steps = steps or (self.config.training_steps if self.training else self.config.steps)
        stride = self.backbone.stride * (1 if self.config.fine_readout else 2)
        predictions = self.recurrence(tokens, enhanced, steps, stride, prior, proposals)
        boxes, scores, likelihoods = predictions.best()
        return ReCOTOutput(boxes, scores, likelihoods, predictions, to_grid(cells, features))

    def forward(self, photos: Tensor, clicks: Tensor, references: Tensor, steps: int | None = None) -> ReCOTOutput:
        return self.locate(self.encode_reference(references), self.prepare_photo(photos), clicks, steps)

    def loss(
        self, output: ReCOTOutput, boxes: Tensor, has_box: Tensor, teacher_masks: Tensor, wanted: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The terms to be summed; the paper's alpha is 1."""
        losses = {"detection": detection_loss(output.steps, boxes, has_box, wanted)}
        if self.config.token_loss:
            losses["token"] = token_guidance_loss(output.steps, boxes)
        if self.config.sam_loss:
            losses["sam"] = distillation_loss(self.mask_head(output.prompted_photo), teacher_masks)
        return losses
