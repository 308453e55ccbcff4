"""Learning curves and tables, from the files in run folders. Nothing here imports TensorFlow or a user's code.

Reading: `curves`, `tasks`, `results`, and the `references` that ship with the package.
Comparing: `groups`, `statistics` and `comparison`.
Writing: `figures`, `tables`, `page` and `marl_eval`, into a `folder`; and a single run's `progress`.
Their tools: `files` and `words`.
"""

from mappo_tf.reports.progress import draw_run

__all__ = ["draw_run"]
