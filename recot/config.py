from dataclasses import dataclass


@dataclass(frozen=True)
class ReCOTConfig:
    """The defaults are the paper configuration."""

    width: int = 256
    heads: int = 8
    hidden: int = 384
    tokens: int = 16
    training_steps: int = 6
    steps: int = 5
    rfem: bool = True
    token_loss: bool = True
    sam_loss: bool = True
    # Not in the paper: the steps read RFEM's result on its finer grid.
    fine_readout: bool = False
    # Nor is this: each later step corrects its box from the cells around the last one.
    read_around: bool = False
    # A prior also steers what the tokens read. They then stop looking for themselves, and their responses fade.
    prior_in_attention: bool = True
