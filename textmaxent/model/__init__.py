"""The fitted model, its predictions and its file.

model        `Model`: an extractor, `weights`, `labels`, a `decision` and a training `record`
classifying  a classifier's predictions, from the `evidence` in each text
tagging      a tagger's; `raw_text` splits its input, and `scored_spans` gives its spans
unspaced     splitting text without spaces as a tagger's training data was split
treebank     a tagger's helpers, which segment raw text, expand tokens and give lemmas
storage      saving and loading, with `container` for the file and `migration` for old formats
"""
