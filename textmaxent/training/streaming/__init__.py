"""Training on data that is not all in memory: it lies on disk, or on the workers of a Dask cluster.

A partition is one worker's share of the corpus. With no cluster there is one partition, in this process.

    stream.py         reads the corpus once, and chooses the vocabulary (with sampling.py and counting.py)
    tokens.py         a partition as tokenised batches
    blocks.py         a partition as blocks of the matrix, and the sums that a solver needs from them
    streamed_set.py   the `TrainingData` that adds up the partitions' answers
    engine.py         runs a function on every partition: here, or on Dask (dask_engine.py, cluster.py)
    store.py          a list that spills to disk when budget.py leaves it no room
"""
