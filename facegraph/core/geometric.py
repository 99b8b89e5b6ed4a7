"""PyTorch Geometric's layers, imported in a way that works on every torch and Python.

While it is imported, torch-geometric 2.8 passes two pooling classes to `torch.jit.script`, which
torch 2.16 no longer has. Nothing here is scripted, so for that moment they stay as they are. Once
this module is loaded, any other import from `torch_geometric` works too.
"""

from types import SimpleNamespace
from typing import Any, get_type_hints
from unittest.mock import patch

import torch

with patch.object(torch.jit, "script", lambda unscripted: unscripted, create=True):
    from torch_geometric import inspector
    from torch_geometric.nn import GCNConv, MessagePassing, SAGEConv


def _evaluated(annotation: Any, namespace: dict[str, Any]) -> Any:
    return get_type_hints(SimpleNamespace(__annotations__={"it": annotation}), namespace)["it"]


# Its own calls a private function of `typing` in a way that 3.14 deprecates and 3.15 refuses.
inspector.eval_type = _evaluated

__all__ = ["GCNConv", "MessagePassing", "SAGEConv"]
