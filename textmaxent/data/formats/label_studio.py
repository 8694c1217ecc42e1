"""A task of Label Studio's full JSON as the flat record that its JSON-MIN has."""

from typing import Any


def is_task(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and isinstance(record.get("data"), dict)
        and isinstance(record.get("annotations", record.get("completions")), list)
    )


def flattened(record: Any) -> Any:
    """Of several annotations, the ground truth or else the last. Any other record stays as it is."""
    if not is_task(record):
        return record
    made = _objects(record.get("annotations", record.get("completions")))
    made = [one for one in made if not (one.get("was_cancelled") or one.get("skipped"))]
    flat = {"id": record.get("id"), **record["data"], "annotation_id": None}
    if not made:
        return flat
    chosen = max(reversed(made), key=lambda one: bool(one.get("ground_truth")))
    answers: dict[str, Any] = {"annotation_id": chosen.get("id", len(made))}
    for result in _objects(chosen.get("result")):
        name, value = str(result.get("from_name", "label")), result.get("value")
        if not isinstance(value, dict):
            continue
        if "labels" in value:
            answers[name] = [*_objects(answers.get(name)), value]
        elif "choices" in value and "start" not in value:
            answers[name] = {"choices": value["choices"]}
    return flat | answers


def _objects(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
