"""Trains and evaluates a small language model, which the Trainer compiles, with and without checkpointing."""

import tempfile

import torch
from transformers import LlamaConfig, LlamaForCausalLM, PrinterCallback, Trainer, TrainingArguments

for checkpoints in (False, True):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=50, use_cache=False, **sizes))
    data = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(50, (10, 6))]
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            num_train_epochs=1,
            per_device_train_batch_size=4,
            learning_rate=0.01,
            logging_steps=1,
            disable_tqdm=True,
            use_cpu=True,
            report_to=[],
            gradient_checkpointing=checkpoints,
            torch_compile=True,
            torch_compile_backend="eager",
        )
        trainer = Trainer(model, arguments, train_dataset=data, eval_dataset=data)
        trainer.remove_callback(PrinterCallback)
        trainer.train()
        print([round(entry["loss"], 4) for entry in trainer.state.log_history if "loss" in entry])
        print(round(trainer.evaluate()["eval_loss"], 4))
