task: classify
description: Two texts to compare, in any language. Entailment, paraphrase, duplicates, a query and a title.
features:
  # What one text has and the other lacks. A word that both have says little.
  own_word: {of: lower, when: not shared(lower)}
  shared_word: {of: lower, when: shared(lower), emphasis: 0.2}
  own_pair: {of: lower@-1 & lower, when: not shared(lower@-1 & lower), emphasis: 0.3}
  before_own_word: {of: lower@-1, when: not shared(lower), emphasis: 0.5}
  # A negation counts for most where little else differs.
  own_word_among: {of: lower & differing(lower), when: not shared(lower), min_count: 2}
  # Which word took the place of which. The more words differ, the less sure that is.
  swap: crossed(lower, 3)
  loose_swap: {of: "crossed(lower, 8)", emphasis: 0.3, min_count: 2}
  # How much differs: in words, in their order, and in pieces, which stand in for stemming.
  differing: differing(lower)
  both_differing: differing(lower) & other(differing(lower))
  overlap: overlap(lower)
  differing_pairs: differing(lower@-2..-1 & lower)
  pair_overlap: overlap(lower@-2..-1 & lower)
  piece_overlap: overlap(chars(3), 10)
  long_piece_overlap: overlap(chars(5))
training:
  # Few predicates fire for texts that are nearly the same, and that is strong evidence.
  length_scaling: false
