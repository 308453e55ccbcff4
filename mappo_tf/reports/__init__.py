"""Learning curves and tables, from the files in run folders. Nothing here imports TensorFlow or a user's code.

Reading: `curves`, `tasks`, `results`, `finding`, `opponents`, and the `references` that ship with the package.
Comparing: `naming`, `groups`, `budgets`, `differences`, `statistics` and `aggregates`, gathered in `comparison`.
Drawing: `plots` for the page and `figures` for a paper, with their `styles` and `fonts`.
Writing: `tables`, `latex`, `csv_files`, `page` and `marl_eval`. `files` gathers all those, and `folder` stores them.
`progress` plots a single run, `tidy` hands the evaluations to the user, and `words` formats users' names.
`fidelity` has the cautions about the simulator.
"""
