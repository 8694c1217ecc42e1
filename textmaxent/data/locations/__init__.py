"""Finds the data behind a folder, a corpus name, `hf:OWNER/NAME` or a Hugging Face dataset."""
