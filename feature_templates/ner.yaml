task: tag
description: Named entities. Words, their spelling and their neighbours, with a bias toward finding more.
features:
  word: lower@-2..2
  written: text
  pair_before: lower@-1 & lower
  pair_after: lower & lower@1
  beginning: prefix(1..4, lower)
  ending: suffix(1..4, lower)
  # Names hide inside handles and hashtags, whose @ or # may be a token of its own.
  pieces: chars(2..5)
  pieces_before: chars(3)@-1
  pieces_after: chars(3)@1
  length: length
  shape: short_shape@-2..2
  long_shape: shape@-1..1
  shape_run: short_shape@-1 & short_shape & short_shape@1
  # Most names are new, so these describe a word without naming it.
  shape_after_word: lower@-1 & short_shape
  shape_before_word: short_shape & lower@1
  rare_shape: rare(2..3) & short_shape
  stop_word: is_stop
  history: label@-1
  history_shape: label@-1 & short_shape
training:
  variance: 0.5
  # Most tokens are outside any entity, so an unbiased model misses many that it half sees.
  recall_bias: auto
