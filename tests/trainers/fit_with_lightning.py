"""Trains a compiled LightningModule, and then a module that Fabric compiles again."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 1))

    def forward(self, x):
        return self.net(x)

    @torch.compiler.disable  # Dynamo fails inside Lightning's log().
    def note(self, name, value):
        self.log(name, value)

    def training_step(self, batch, index):
        loss = nn.functional.mse_loss(self(batch[0]), batch[1])
        self.note("loss", loss)
        return loss

    def validation_step(self, batch, index):
        self.note("error", (self(batch[0]) - batch[1]).abs().mean())

    def on_train_epoch_end(self):
        print({name: round(float(value), 5) for name, value in self.trainer.callback_metrics.items()})

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


torch.manual_seed(0)
data = DataLoader(TensorDataset(torch.randn(20, 4), torch.randn(20, 1)), batch_size=8)
quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", **quiet)
trainer.fit(torch.compile(Regression(), backend="eager"), data, data)
print(trainer.global_step)

fabric = lightning.Fabric(accelerator="cpu")
model = fabric.setup(torch.compile(nn.Linear(4, 1), backend="eager"))
print(model(torch.ones(4)).tolist())
