"""An export in which a branch bounds a size."""

import torch


class Window(torch.nn.Module):
    def forward(self, ids):
        length = ids.shape[1]
        return ids[:, 1:] if length > 4 else ids  # bounds


torch.export.export(Window(), (torch.ones(2, 9),), dynamic_shapes={"ids": {1: torch.export.Dim.AUTO}})
