"""Every benchmark but `many_labels`, `slow_encoders` and `few_shot`, in turn: python -m benchmarks"""

import subprocess
import sys

for name in (
    "accuracy",
    "privacy",
    "confidence",
    "spans",
    "solvers",
    "pipeline",
    "search",
    "workbench",
    "updating",
    "induction",
    "labelling",
    "scale",
    "encoders",
    "encoder_speed",
):
    print(f"## {name}\n", flush=True)
    # A process each, so that none inherits another's memory.
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
