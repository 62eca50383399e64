"""Adds up the ranks with PyTorch, and prints this rank and the sum.

With the names of two jobs, this one first, it holds its port until the other has met too.
"""

import os
import sys
import time
from pathlib import Path

import torch  # type: ignore[import-not-found]

if "WIREUP_VERSION" not in os.environ:
    sys.exit("this rank is not served by Wireup")
torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
if len(sys.argv) == 3:
    Path(sys.argv[1]).touch()
    while not Path(sys.argv[2]).exists():
        time.sleep(0.1)
total = torch.tensor([rank])
torch.distributed.all_reduce(total)
sys.stdout.write(f"{rank} {total.item()}\n")
torch.distributed.destroy_process_group()
