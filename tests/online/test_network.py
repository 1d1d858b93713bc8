import numpy as np
import pytest

import light
from light.errors import InputError
from tests.models import networks
from tests.stored.runs import scores_of


def test_a_network_follows_and_its_newest_version_is_loaded(site):
    for name in "abc":
        file = site.deliver(name)
        with site.follower(layers=networks.__file__) as run:
            run.poll()
    assert site.metrics()["files_learnt"] == 3 and site.metrics()["auc"] > 0.8
    assert len(site.versions()) > 1
    # The checkpoint has learnt one more file than that version.
    scores = light.train.load(site.output, networks.layers).score(file)
    np.testing.assert_allclose(scores, scores_of(site.output, file), atol=1e-5)
    with pytest.raises(InputError, match='has a layer "network"'), site.follower():
        pass
