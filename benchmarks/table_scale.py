"""TableClassifier's CPU time and peak memory as a table grows. Each size has a new process.

python benchmarks/table_scale.py
"""

import os
import resource
import subprocess
import sys
import time
import warnings

SIZES = [(200, 10, 2), (2000, 10, 2), (200, 100, 2), (200, 10, 20)]


def measure(rows, columns, classes):
    import numpy as np
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    from pymc_discpost import TableClassifier

    warnings.simplefilter("ignore", FutureWarning)  # scikit-learn 1.10 renames C.
    imports, rng = time.process_time(), np.random.default_rng(0)
    y = np.arange(rows) % classes
    X = rng.normal(size=(rows, columns))
    X[:, :5] += rng.normal(size=(classes, 5))[y]
    grid, seconds = {"C": np.logspace(-3, 3, 7)}, []
    tuned = GridSearchCV(LogisticRegression(max_iter=1000), grid, cv=3, scoring="neg_log_loss")
    for classifier in (TableClassifier(random_state=0), tuned):
        start = time.process_time()
        classifier.fit(X, y).predict_proba(X)
        seconds.append(time.process_time() - start)
    print(
        f"{rows} rows, {columns} columns, {classes} classes: {seconds[0]:.1f} s, "
        f"{seconds[0] / seconds[1]:.0f} times the tuned regression's; with the imports, "
        f"{1 + seconds[0] / imports:.1f} times the imports alone; "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*map(int, sys.argv[1:]))
    else:
        one_core = dict.fromkeys(["LOKY_MAX_CPU_COUNT", "OPENBLAS_NUM_THREADS"], "1")
        for size in SIZES:
            command = [sys.executable, __file__, *map(str, size)]
            subprocess.run(command, env=os.environ | one_core, check=True)
