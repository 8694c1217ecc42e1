"""Pretrained encoders, which give a vector for each text or token.

    source.py     finds an encoder by name, and records which files a model was trained with
    encoder.py    the open encoder that feature extraction calls, with its cache
    backends.py   chooses the files to read and the code that reads them

The other files are the back ends. Only `source.py` and `encoder.py` are imported until an encoder is used.
"""
