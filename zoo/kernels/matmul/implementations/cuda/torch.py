"""torch.mm on cuBLAS, with TF32 off and 16-bit sums kept in float32."""

from typing import Any

import torch

if not torch.cuda.is_available():
    raise ImportError("this PyTorch cannot use CUDA")


def prepare(case: Any) -> Any:
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

    def run(inputs: Any, outputs: Any) -> None:
        a, b = torch.from_dlpack(inputs["a"]), torch.from_dlpack(inputs["b"])
        torch.mm(a, b, out=torch.from_dlpack(outputs["c"]))

    return run
