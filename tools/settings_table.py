"""Prints docs/settings.md from the declarations in settings.py."""

import json

from defect_perception.settings import InspectSettings, MavlinkSettings, NodeSettings, Settings

INTRODUCTION = """# Settings

<!-- Generated: python tools/settings_table.py > docs/settings.md -->

A setting is a ROS parameter of its node, read once at the start. `config/parameters.yaml` has them
at their defaults. A command that uses it has an option, such as `--time-offset-s`, and
`--params FILE` reads the node's file. An unknown name or a value out of range is an error.
Under `ros2 launch`, `url` and `beside_mavros` come from the arguments `url` and `mavros`."""

SECTIONS = {
    "The perception node and `inspect`": (Settings, ()),
    "The perception node only": (NodeSettings, Settings.model_fields),
    "`inspect` only": (InspectSettings, Settings.model_fields),
    "The mavlink node": (MavlinkSettings, ()),
}


def allowed(schema):
    if "enum" in schema:
        return ", ".join(schema["enum"])
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    if low is None:
        return schema["type"]
    above = "over " if "exclusiveMinimum" in schema else ""
    if "maximum" in schema:
        return f"{above}{low:g} to {schema['maximum']:g}"
    return f"over {low:g}" if above else f"{low:g} or more"


print(INTRODUCTION)
for title, (kind, inherited) in SECTIONS.items():
    print(f"\n## {title}\n\n| Name | Default | Values | Meaning |\n|---|---|---|---|")
    for name, schema in kind.model_json_schema()["properties"].items():
        if name not in inherited:
            default = json.dumps(schema["default"]).replace('"', "")
            print(f"| `{name}` | `{default}` | {allowed(schema)} | {schema['description']} |")
