"""Where the bundled files are: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent

WEIGHTS = _ROOT / "weights"
ASSETS = _ROOT / "assets"
