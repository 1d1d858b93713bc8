"""Opens checkpoints of format 1.

The numbers here are what that release ran with. They must not follow today's defaults.
"""

import base64
import copy
import hashlib
import re
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from light.data import position
from light.data.stores import File
from light.export.layer_records import MisfitError
from light.logs import seen_files
from light.logs.listing import Listing
from light.logs.shards import FINISHED, UNSTARTED
from light.models import ClickModel
from light.tables import HashedTable
from light.train.state import State
from light.train.step import Step

_DEFAULTS = {
    "model": {"id_dropout": 0.1},
    "train": {"learning_rate": 0.002, "table_learning_rate": 0.05},
}
SIZES = {"heads": 2, "slots": 4, "window": 64}
"""Also those of an export of format 2 that states none."""
_CONSTANTS = SIZES | {"damping": 0.1}
# Format 1 numbered a model's variables. Their names, compared part by part, sort in this order.
_ORDER = """prior encoder pre mid post own mid_head post_head table {scalers} history_numbers
organic_numbers transformer pool latest organic long typical tower head query asking key value
value_mix narrow widen shared layer_ unit mean deviation kernel_ bias"""


def migrate_state(stored: dict[str, Any]) -> dict[str, Any]:
    """From the fields of format 1 to those of `State`, both as JSON has them."""
    state = copy.deepcopy(stored)
    for section, defaults in _DEFAULTS.items():
        keys = state["job"][section]
        keys |= {key: value for key, value in defaults.items() if keys.get(key) is None}

    setup, following = state.pop("plan"), state["following"]
    digest = setup.pop("files")
    setup["format_1_digest"] = None if following else digest
    setup["listing"] = Listing.empty().model_dump()
    setup["decays_rare_rows"] = setup.pop("forgets")
    setup["columns"]["not_integers"] = []
    setup |= {"learns_held_back": False, "mixing": None}

    for epoch in state["epochs"]:
        for metrics in filter(None, (epoch["valid"], epoch["eval"])):
            metrics["clicks"] = None

    shards = list(map(_shard, state.pop("positions")))
    totals = {"rows": state.pop("epoch_rows"), "total_loss": state.pop("epoch_loss")}
    is_between_passes = not shards or (following and shards == [UNSTARTED])
    state["current_pass"] = None if is_between_passes else {"shards": shards, **totals}

    if following:
        del following["collapses"]  # they name no file, so none could be judged again
        following |= {"unconfirmed": False, "fit_files": None}
    state["seen_files"] = state.pop("ledger")
    return state | {"setup": setup, "constants": _CONSTANTS, "held_back_rows": None}


def numbered_weights(model: ClickModel) -> list[tf.Variable]:
    """The model's variables, in the order in which checkpoints and exports had them."""
    weights = model.named_variables()
    return [weights[name].value for name in _in_order(model, weights)]


def _in_order(model: ClickModel, names: Iterable[str]) -> list[str]:
    if "network" in model.own_layers():  # there were none yet
        raise MisfitError
    numbered = [f.group for f in model.architecture.features if f.kind == "number"]
    order = _ORDER.format(scalers=" ".join(f"{group}_scaler" for group in numbered)).split()

    def rank(name: str) -> list[tuple[int, int]]:
        parts = re.findall(r"([a-z_]*)(\d*)/", f"{name}/")
        return [(order.index(word) if word else 0, int(number or 0)) for word, number in parts]

    return sorted(names, key=rank)


def numbered_variables(step: Step) -> dict[str, tf.Variable]:
    """The step's variables and tables, by the names that format 1 gave them."""
    dense = _in_order(step.model, step.optimizer.dense)
    tables = [table.variables for table in step.tables.values() if isinstance(table, HashedTable)]
    variables = [
        *numbered_weights(step.model),
        step.variables["steps"],
        *(step.variables[f"{kind}/{name}"] for name in dense for kind in ("means", "squares")),
        *(table[kind] for table in tables for kind in ("means", "squares") if kind in table),
        *(step.variables[f"averages/{name}"] for name in dense),
    ]
    return {f"variables/{n}/.ATTRIBUTES/VARIABLE_VALUE": each for n, each in enumerate(variables)}


def find_listing(state: State, train: list[File], valid: list[File]) -> Listing | None:
    """The run's own among the files that are there now; None if they are not as they were.

    Format 1 stored no list, only a hash of each training file's path and a digest of all files.
    """
    known = seen_files.entries(state.seen_files)
    train = [file for file in train if seen_files.entry(file.url) in known]
    digest = hashlib.sha256(repr([(file.url, file.size) for file in train + valid]).encode())
    return Listing.of(train, valid) if digest.hexdigest() == state.setup.format_1_digest else None


def _shard(stored: str | None) -> str | dict[str, Any]:
    if stored is None:
        return FINISHED
    return position.to_dict(base64.urlsafe_b64decode(stored)) if stored else UNSTARTED
