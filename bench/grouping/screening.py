"""The fusion network trained for one grouping."""

from dataclasses import replace

import numpy as np

from sagnac.bench.grouping.halvings import Grouping
from sagnac.bench.grouping.scores import validation_scores
from sagnac.bench.grouping.settings import ROUTE
from sagnac.bench.model import BATCH
from sagnac.bench.routes.interface import Examples, Route, Task
from sagnac.bench.routes.registry import BUILT_IN


def screen_grouping(grouping: Grouping, task: Task, train: Examples, validation: Examples) -> dict[str, float]:
    """Train within the task's budget, and score on validation data.

    The channels are moved to the branches, not the branches to the channels. That changes only which channel each
    random draw of the augmentation falls on, and one compiled network serves every grouping.
    """
    order, size = grouping.branch_a + grouping.branch_b, len(grouping.branch_a)
    route = BUILT_IN[ROUTE].build(task.model_copy(update=Grouping.of(range(size), len(order))._asdict()))
    train, validation = (replace(part, x=part.x.channels(order)) for part in (train, validation))
    route.fit(train, validation)
    return score_route(route, task, validation)


def score_route(route: Route, task: Task, validation: Examples) -> dict[str, float]:
    p = np.concatenate([route.predict_proba(batch) for batch in validation.x.batches(BATCH)])
    return validation_scores(p.argmax(axis=1), p[np.arange(len(p)), validation.y], validation.y, task)
