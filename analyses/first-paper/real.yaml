# The run in docs/findings.md. Its seeds and its rule were fixed before it began.
study: real
graph_seed: 10
seeds: [10, 11, 12]
