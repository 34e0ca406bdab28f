"""`mindspore.log`: the logger "sporeling", at the level that GLOG_v sets (0 is debug, 2 the default, 4 critical)."""

import logging
import os

__all__ = ["critical", "debug", "error", "get_level", "info", "logging", "warning"]

_LEVELS = {"0": logging.DEBUG, "1": logging.INFO, "2": logging.WARNING, "3": logging.ERROR, "4": logging.CRITICAL}
_logger = logging.getLogger("sporeling")
debug, info, warning, error, critical = _logger.debug, _logger.info, _logger.warning, _logger.error, _logger.critical

if (_level := os.environ.get("GLOG_v")) in _LEVELS:  # noqa: SIM112
    _logger.setLevel(_LEVELS[_level])
    if not _logger.hasHandlers():  # Python's last resort shows only warnings and worse
        _logger.addHandler(logging.StreamHandler())


def get_level() -> str:
    """The level, as GLOG_v would give it."""
    return min(_LEVELS, key=lambda name: abs(_LEVELS[name] - _logger.getEffectiveLevel()))
