"""Settings as ROS parameters."""

from array import array

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from defect_perception.settings import SettingsT, parse_settings, without_ros_parameters


def declare_settings(node: Node, kind: type[SettingsT]) -> SettingsT:
    """Checks what the node was given, then declares every setting, read-only, with its value.

    The node must declare its overrides automatically, which is how a misspelt name gets seen.
    """
    given = without_ros_parameters(
        {n: p.value for n, p in node.get_parameters_by_prefix("").items()}
    )
    values = {name: list(v) if isinstance(v, array) else v for name, v in given.items()}
    settings = parse_settings(kind, values)
    for name, value in settings.model_dump(mode="json").items():
        if node.has_parameter(name):
            node.undeclare_parameter(name)
        descriptor = ParameterDescriptor(
            description=kind.model_fields[name].description, read_only=True
        )
        node.declare_parameter(name, value, descriptor, ignore_override=True)
    return settings
