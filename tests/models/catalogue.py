"""Every torch workload by name, in groups."""

import transformers

from models import research, torch_layers, transformer_models

transformers.logging.set_verbosity_error()

GROUPS = {
    "transformers": transformer_models.FORWARD,
    "layers": torch_layers.LAYERS,
    "research": research.MODULES,
    "masked": transformer_models.MASKED,
    "training": torch_layers.TRAINING | transformer_models.TRAINING,
    "generate": transformer_models.GENERATION,
}
WORKLOADS = {name: build for group in GROUPS.values() for name, build in group.items()}
