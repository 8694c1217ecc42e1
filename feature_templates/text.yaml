task: classify
description: Short texts in any language. Words, word pairs and pieces of words.
features:
  word: lower
  # The first word is paired with padding, so the model also learns how texts open.
  # Pairs that one text holds are dropped. At full emphasis, the few common ones would count for too much.
  pair: {of: lower@-1 & lower, emphasis: 0.5}
  # Pieces of words stand in for stemming, and survive typing mistakes.
  piece: chars(2..5)
  # Wider context helps a little, as long as it counts for little.
  gapped_pair: {of: lower@-2 & lower, emphasis: 0.25}
  word_then_shape: {of: lower@-1 & short_shape, emphasis: 0.25}
