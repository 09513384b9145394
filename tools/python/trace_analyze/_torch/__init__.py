"""Lets a PyTorch program that was written for a GPU run with none.

Every tensor lives on the CPU, where PyTorch's own operators compute it. Those that the program has
put on the GPU say that they are there.

| Module | Job |
|---|---|
| `autocast` | The types that `torch.autocast("cuda")` gives to operands |
| `graphs`, `cuda` | What stands in for `torch.cuda` and `torch.accelerator` |
| `precision` | Operators that a GPU computes more precisely than a CPU |
| `operators` | The dispatch mode: kernels registered for CUDA, and values that were not computed |
| `placement` | The function mode: which tensors are on the device |
| `dynamo`, `inductor` | `torch.compile` |
"""
