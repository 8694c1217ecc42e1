task: tag
description: Sentences and tokens in raw text. A tagger that is trained on a treebank learns these with it.
# It tags pieces of text, each a run of letters, a run of digits or one other character, as opening a
# sentence, opening a token, or inside one. It can read four columns:
#   space    whether a space comes before the piece
#   spacy    whether spaCy would start a token there
#   before   the text from the last space up to the piece, in lower case
#   after    the text from the piece up to the next space, in lower case
features:
  opening: first
  space: column(space) & column(spacy)
  spacy: column(spacy)@-1 & column(space) & column(spacy) & column(spacy)@1 & short_shape
  piece: column(space) & lower@-2..2
  form: column(space) & text@-1..0
  pair_before: column(space) & lower@-2 & lower@-1
  pair_across: column(space) & lower@-1 & lower
  pair_after: column(space) & lower & lower@1
  shapes: short_shape@-1 & column(space) & short_shape
  shapes_before: short_shape@-2 & column(space)@-1 & short_shape@-1 & column(space) & short_shape
  shapes_after: short_shape@-1 & column(space) & short_shape & column(space)@1 & short_shape@1
  long_shapes: shape@-1 & column(space) & shape
  piece_then_shape: lower@-2..-1 & column(space) & short_shape
  shape_then_form: short_shape@-1 & column(space) & text
  abbreviation: column(before)@-1 & lower@-1 & column(space) & short_shape
  ending_then_shape: suffix(2, lower)@-1 & column(space) & short_shape
  before: column(before)
  after: column(space) & column(after)
  history: label@-1 & column(space) & short_shape@-1 & short_shape
  longer_history: label@-2 & label@-1 & column(space) & short_shape
training:
  variance: 5
  tol: 0.01
