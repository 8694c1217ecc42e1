"""The rows of `encoders` that take minutes each: python -m benchmarks.slow_encoders [CORPUS ...]"""

import sys

from benchmarks.encoders import MINILM, run

ROWS = [
    ("20newsgroups", MINILM),
    ("goemotions", MINILM),
    ("waimai", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
    ("sst2", "sentence-transformers/all-mpnet-base-v2"),
    ("ewt", "FacebookAI/roberta-base"),
    ("wnut17", "FacebookAI/roberta-base"),
]

if __name__ == "__main__":
    run(ROWS, sys.argv[1:])
