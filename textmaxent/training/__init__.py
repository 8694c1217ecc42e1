"""Examples → a fitted model. `train.train` is the whole of it."""
