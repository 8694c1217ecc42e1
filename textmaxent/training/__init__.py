"""Trains a model.

run            directs a run for the commands and the estimators: opens the data, and trains or updates
preparing      chooses the template and the schema
train          the recipe, from `Examples` to a `Model`
training_data  what the recipe may ask of its data; `training_set` answers from memory
fit            one fit: `prior`, then a solver, then `pruning`
calibration    what is chosen on the `held_out` examples; `precision` has the thresholds
treebank       a tagger's segmenter, expander and lemmatiser
few_labels/    descriptions of labels, guessed labels, and other views of a text
streaming/     the same data on disk or on Dask workers
updating/      teaching a trained model new examples
"""
