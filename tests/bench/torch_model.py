"""Any model's step in PyTorch, from the probe's dump, for bench_models.py.

Usage: python -m tests.bench.torch_model MODE DEVICE THREADS JUDGE DUMP
"""

import importlib
import json
import sys
from functools import partial
from pathlib import Path

import torch
from safetensors import safe_open

from tests.bench.torch_serve import serve

CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def main(mode: str, device: str, threads: str, judge: str, path: str) -> None:
    torch.set_num_threads(int(threads))
    torch.set_default_device(device)
    # The judges ask for the plain optimisers, which are far slower on large models.
    torch.optim.Adam = partial(torch.optim.Adam, fused=True)
    torch.optim.SGD = partial(torch.optim.SGD, fused=True)
    with safe_open(path, "pt", device) as file:
        settings = json.loads(file.metadata()["settings"])
        names = [name for name in list(file.keys()) if not name.startswith(("after.", "gradient."))]
        dump = {name: file.get_tensor(name).clone() for name in names}
    model, step = importlib.import_module(f"tests.{judge}").build(settings, dump)
    for parameter in model.parameters() if "channels-last" in mode else ():
        if parameter.dim() in CHANNELS_LAST:
            parameter.data = parameter.data.to(memory_format=CHANNELS_LAST[parameter.dim()])
    if "compiled" in mode:
        step = torch.compile(step, dynamic=False)

    # The dump is no part of a user's memory.
    dump.clear()
    Path("/proc/self/clear_refs").write_text("5")
    if device == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        step = torch.autocast(device, torch.bfloat16, cache_enabled=False)(step)
    serve(step, device)


if __name__ == "__main__":
    main(*sys.argv[1:])
