"""scikit-learn's logistic regression on the features of a job whose log is Parquet.

    python -m benchmarks.baselines.sklearn_logistic JOB.yaml

It prints eval AUC for several strengths of penalty, so it can be credited with its best one.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import light.data
from light import job as jobs

HISTORY = 50


def encode(column: pd.Series, feature: jobs.Feature, training_rows: int) -> sparse.csr_array:
    """A number scaled, with a flag for missing; ids one-hot; a list as the mean of its last ids."""
    if feature.kind == "number":
        values = np.sign(column) * np.log1p(column.abs())
        seen = values[:training_rows]
        return sparse.csr_array(
            np.c_[((values - seen.mean()) / seen.std()).fillna(0), values.isna()]
        )
    lists = [cell[-HISTORY:] if feature.is_list else [cell] for cell in column]
    lengths = np.array([len(ids) for ids in lists])
    codes, _ = pd.factorize(
        np.concatenate([ids for ids in lists if len(ids)]), use_na_sentinel=False
    )
    shares = np.repeat(1 / np.maximum(lengths, 1), lengths)
    return sparse.csr_array((shares, codes, np.append(0, lengths.cumsum())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job")
    job = jobs.load(parser.parse_args().job)
    train, test = (
        pd.concat(pd.read_parquet(file.url) for file in light.data.list_files(files))
        for files in (job.data.train, job.data.eval)
    )
    log, split = pd.concat([train, test]), len(train)
    inputs = sparse.hstack([encode(log[n], f, split) for n, f in job.features.items()], "csr")
    for strength in (0.03, 0.1, 0.3, 1):
        model = LogisticRegression(C=strength, max_iter=500).fit(
            inputs[:split], train[job.data.label]
        )
        labels, scores = test[job.data.label], model.predict_proba(inputs[split:])[:, 1]
        auc, loss = roc_auc_score(labels, scores), log_loss(labels, scores)
        print(f"C {strength}: AUC {auc:.4f}, log loss {loss:.4f}")


if __name__ == "__main__":
    main()
