"""Patients with a random intercept and slope, seen at any number of visits, and their oracle."""

import numpy as np
import pymc as pm
from scipy import stats

Y = np.array([0, 1, 1, 0, 1])
# Unsorted, unequal in number, and none at all for patient 3.
PATIENT = np.array([4, 0, 1, 4, 2, 0, 4, 1, 4])
TIME = np.array([0.0, 0.3, 0.1, 0.5, 1.0, 1.2, 1.1, 0.9, 2.0])
X = np.array([0.4, -0.2, 1.3, 1.0, np.nan, -0.9, 2.2, 0.7, 2.9])
CORRELATION = np.array([[1, 0.4], [0.4, 1]])
POINT = {"a": np.array([[0.0, -0.3], [0.5, 1.0]]), "tau": 0.7, "noise": 0.3}


def model(patient=PATIENT, time=TIME, x=X, y=Y, container=pm.Data):
    with pm.Model() as result:
        c = pm.Bernoulli("c", 0.5, observed=container("y", y))
        i, t = container("patient", patient), container("time", time)
        covariance = pm.HalfNormal("tau") ** 2 * CORRELATION
        u = pm.MvNormal("u", np.zeros(2), covariance, shape=(len(y), 2))
        line = pm.Normal("a", shape=(2, 2))[c[i]] + u[i]
        pm.Normal("x", line[:, 0] + line[:, 1] * t, pm.HalfNormal("noise"), observed=x)
    return result


def designs(patient, time, x, n):
    """Each patient's seen values, the matrix from effects to them, and their covariance."""
    for row in range(n):
        own = (patient == row) & ~np.isnan(x)
        design = np.column_stack([np.ones(own.sum()), time[own]])
        shared = POINT["tau"] ** 2 * design @ CORRELATION @ design.T
        yield x[own], design, shared + POINT["noise"] ** 2 * np.eye(own.sum())


def log_joint(patient=PATIENT, time=TIME, x=X, n=None):
    def density(values, mean, covariance):
        return stats.multivariate_normal.logpdf(values, mean, covariance) if len(values) else 0.0

    rows = designs(patient, time, x, n or patient.max() + 1)
    return np.log(0.5) + np.array([[density(v, z @ a, s) for a in POINT["a"]] for v, z, s in rows])
