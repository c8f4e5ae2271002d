import torch
import torch.distributed as dist


def scale(x, rank):
    y = x * (rank + 1)
    return y + 1


dist.init_process_group("gloo")
total = torch.compile(scale, backend="eager")(torch.ones(2), dist.get_rank())
dist.all_reduce(total)
print(f"rank {dist.get_rank()} has {total.tolist()}", flush=True)
dist.barrier()  # So that neither prints after the other has ended and shown its prompt.
dist.destroy_process_group()
