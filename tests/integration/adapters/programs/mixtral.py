import torch
from transformers import MixtralConfig, MixtralForCausalLM

torch.manual_seed(0)
config = MixtralConfig(
    vocab_size=64,
    hidden_size=16,
    intermediate_size=32,
    num_hidden_layers=2,
    num_attention_heads=2,
    num_key_value_heads=2,
    num_local_experts=4,
)
model = MixtralForCausalLM(config).eval()
tokens = torch.randint(64, (1, 5))
with torch.no_grad():
    logits = torch.compile(model, backend="eager")(tokens).logits
    print("same as eager:", torch.allclose(logits, model(tokens).logits))
