"""Learning curves and tables, from the files in run folders. Nothing here imports TensorFlow or a user's code.

Reading: `curves`, `tasks`, `results`, and the `references` that ship with the package.
Comparing: `groups`, `statistics` and `comparison`.
Writing: `plots`, `tables`, `csv_files`, `page` and `marl_eval`.
`files` gathers those, and `folder` stores them. `progress` plots a single run, and `words` formats users' names.
"""
