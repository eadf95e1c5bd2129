"""Does a transformer hold a model of a graph, and does it take it from context or weights?

Names resolve on first use, so that ``import wmprobe`` loads no torch.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
