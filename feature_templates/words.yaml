task: classify
description: Words and word pairs only. The quickest, and the easiest to read.
features:
  word: lower
  pair: {of: lower@-1 & lower, emphasis: 0.5}
