"""Where the checkpoints and examples are: inside an installed package, or beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
INSTALLED = (_PACKAGE / "_bundled").is_dir()
_ROOT = _PACKAGE / "_bundled" if INSTALLED else _PACKAGE.parent
CHECKPOINTS = _ROOT / "checkpoints"
EXAMPLES = _ROOT / "examples"
