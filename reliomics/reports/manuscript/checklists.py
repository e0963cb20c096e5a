"""The CLEAR, METRICS and TRIPOD+AI checklists, filled in from the statements of a run.

Each file in `items/` has a row per item: its number, section and description; `applies_to`, which is empty or one of
the keys in `list_conditions`; `topics`, the statements that are evidence for it; and `authors`, what no run can show.
"""

from collections.abc import Collection, Sequence
from importlib.resources import files

import pandas as pd

from reliomics.reports.manuscript.run import ModelRun, Statement

CHECKLIST_NAMES = ("clear", "metrics", "tripod-ai")
_NO_EVIDENCE_PROMPT = "This run does not show it. Report it from other work, or state that it was not done."


def list_conditions(run: ModelRun) -> set[str]:
    """Return the values of `applies_to` that hold for `run`."""
    return {"", "development" if run.is_development else "evaluation"}


def fill_checklist(name: str, statements: Sequence[Statement], conditions: Collection[str]) -> pd.DataFrame:
    """Return a row per item of a checklist, with its status, its evidence and what the authors must add.

    An item is "shown" only if one of `statements` is evidence for it and the authors have nothing to add.

    Args:
        name: One of `CHECKLIST_NAMES`.
        statements: The content of methods.md.
        conditions: The result of `list_conditions`.
    """
    with (files("reliomics.reports.manuscript") / "items" / f"{name}.csv").open(encoding="utf-8") as file:
        items = pd.read_csv(file, dtype=str, keep_default_na=False)
    rows = []
    for item in items.itertuples():
        evidence = [statement for statement in statements if statement.topic in item.topics.split()]
        if item.applies_to not in conditions:
            status, evidence, prompt = "not applicable", [], ""
        elif evidence:
            status, prompt = "partly shown" if item.authors else "shown", item.authors
        elif item.topics:
            status, prompt = "not shown", f"{_NO_EVIDENCE_PROMPT} {item.authors}".strip()
        else:
            status, prompt = "authors only", item.authors
        locations = [f"methods.md ({statement.section})" for statement in evidence if statement.text]
        locations += [file_name for statement in evidence for file_name in statement.files]
        sentences = dict.fromkeys(filter(None, (statement.text for statement in evidence)))
        rows.append(
            (
                item.item,
                item.section,
                item.description,
                status,
                " ".join(sentences),
                "; ".join(dict.fromkeys(locations)),
                prompt,
            )
        )
    return pd.DataFrame(
        rows, columns=["item", "section", "description", "status", "evidence", "location", "for_the_authors"]
    )
