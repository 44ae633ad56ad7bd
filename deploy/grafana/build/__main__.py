"""Writes the dashboards: `make generate`, or `python deploy/grafana/build [FOLDER]`."""

import json
import sys
from pathlib import Path

import history
import operations
from grafana_foundation_sdk.cog.encoder import JSONEncoder

folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "dashboards"
for module in (operations, history):
    document = json.loads(JSONEncoder().encode(module.build()))
    for number, panel in enumerate(document["panels"], 1):
        panel["id"] = number
        panel.get("options", {}).pop("footer", None)  # the SDK's default, which Grafana has dropped
    # The SDK would tuck these away in a menu.
    for control in (*document["links"], *document["annotations"].get("list", [])):
        del control["placement"]
    text = json.dumps(document, indent=1, sort_keys=True)
    (folder / f"{module.__name__}.json").write_text(text + "\n")
