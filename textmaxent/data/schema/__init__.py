"""Decides what the columns of a `Source` mean, in the same way for files, datasets and data frames.

There are three questions, and each has one function whose rules are listed, in order, at the top of its file:

1. What is a row: a text, a sentence or a token?            `layout.infer_layout`
2. For training, which columns hold the texts and labels?   `inference.infer_schema`
3. For a trained model, where are its columns in new data?  `binding.bind_columns`

Where two readings are plausible, the data is refused, and the message gives the flags for each.
"""
