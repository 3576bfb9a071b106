"""Register the learners that `recipes.yaml` names."""

import copy
from pathlib import Path
from typing import Any

import yaml
from pydantic import create_model

from agents.learners.learner import Learner


def _define_learner(name: str, based_on: str, **settings: Any) -> None:
    base = Learner.get_member(based_on)
    instance, fields = base(**settings), {}
    for field in settings:
        info = copy.copy(base.model_fields[field])
        info.default = getattr(instance, field)
        fields[field] = info.annotation, info
    class_name = name.title().replace("-", "")
    # Pickle finds a class by its module and name.
    globals()[class_name] = create_model(class_name, __base__=base, __module__=__name__, name=(str, name), **fields)  # type: ignore[call-overload]


for _name, _recipe in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes()).items():
    _define_learner(_name, **_recipe)
