"""The compiled core, which dtk/_core.pyi describes.

To import-linter it is part of `dtk` itself, and so above every layer. Only this file is excused.
"""

from dtk import _core as core

__all__ = ["core"]
