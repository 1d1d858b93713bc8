"""What scikit-learn makes of scored rows."""

import numpy as np
from sklearn.metrics import log_loss, ndcg_score, roc_auc_score


def expected(labels, scores, requests, users=None, weights=None):
    labels, scores = np.asarray(labels, int), np.asarray(scores, float)
    weights = np.ones(len(labels)) if weights is None else np.asarray(weights, float)

    def groups(keys):
        return [np.asarray(keys) == key for key in np.unique(keys) if key != -1]

    def mean_auc(keys):
        mixed = [rows for rows in groups(keys) if len(set(labels[rows])) == 2]
        aucs = [roc_auc_score(labels[r], scores[r], sample_weight=weights[r]) for r in mixed]
        return np.average(aucs, weights=[weights[rows].sum() for rows in mixed]) if mixed else None

    ranked = [rows for rows in groups(requests) if rows.sum() > 1 and labels[rows].any()]
    ndcgs = [ndcg_score([labels[rows]], [scores[rows]]) for rows in ranked]
    return {
        "rows": len(labels),
        "clicks": labels.sum(),
        "auc": roc_auc_score(labels, scores, sample_weight=weights),
        "log_loss": log_loss(labels, scores, sample_weight=weights),
        "calibration": weights @ scores / (weights @ labels),
        "request_auc": mean_auc(requests),
        "ndcg": np.mean(ndcgs) if ndcgs else None,
    } | ({} if users is None else {"user_auc": mean_auc(users)})
