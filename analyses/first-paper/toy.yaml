# The run in docs/findings.md. Its seeds and its rule were fixed before it began.
study: toy
graph_seed: 10
seeds: [10, 11, 12, 13, 14, 15]
# Many queries share a context, which a whole graph makes long.
model_recipes:
  paper-in-context: {queries_per_sequence: 8, batch_size: 6}
  controlled-in-context: {queries_per_sequence: 8, batch_size: 4}
