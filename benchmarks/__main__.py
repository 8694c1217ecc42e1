"""All benchmarks but `many_labels`, `slow_encoders`, `few_shot` and `treebanks`: python -m benchmarks"""

import subprocess
import sys

for name in (
    "accuracy",
    "privacy",
    "confidence",
    "corrections",
    "spans",
    "solvers",
    "pipeline",
    "shipping",
    "search",
    "workbench",
    "updating",
    "induction",
    "labelling",
    "scale",
    "encoders",
    "few_labels",
    "encoder_speed",
):
    print(f"## {name}\n", flush=True)
    # A process each, so that none inherits another's memory.
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
