"""Settings as ROS parameters."""

from array import array

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from defect_perception.settings import SettingsT, parse_settings, without_ros_parameters


def declare_settings(node: Node, kind: type[SettingsT]) -> SettingsT:
    """Checks what the node was given, then declares every setting, read-only, with its value."""
    # rclpy's public way to see a misspelt name declares it, and so announces a stream's password.
    given = without_ros_parameters({n: p.value for n, p in node._parameter_overrides.items()})
    values = {name: list(v) if isinstance(v, array) else v for name, v in given.items()}
    settings = parse_settings(kind, values)
    for name, value in settings.model_dump(mode="json").items():
        descriptor = ParameterDescriptor(
            description=kind.model_fields[name].description, read_only=True
        )
        node.declare_parameter(name, value, descriptor, ignore_override=True)
    return settings
