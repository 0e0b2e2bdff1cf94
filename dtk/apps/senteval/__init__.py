"""`dtk senteval`: tasks, classifiers, SentEval's protocol, and reports."""
