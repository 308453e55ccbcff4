"""AdHocTD and CONS: independent Q-learners who ask each other what to do in training. The update is IQL's."""
