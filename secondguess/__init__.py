"""Agents that reason about other minds, and experiments that find what drove their decisions."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
